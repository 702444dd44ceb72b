"""Which objects the dynamics work on, and how their prediction gets back into the whole state."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.mlp import Mlp
from worldsweep.agents.sets.layers import MASKED, Attention, Layer, Objects, with_action
from worldsweep.agents.sets.settings import BottleneckSettings, LayerSettings


class Selection(NamedTuple):
    objects: Objects
    weights: Tensor | None = None  # [rows, selected, objects]: what each is made of
    loss: Tensor | None = None  # [rows]: for overlooking the objects that changed


class Bottleneck(nn.Module):
    """Objects are `width` wide, and an action is a one-hot vector of `action` numbers."""

    def __init__(self, width: int, action: int, settings: BottleneckSettings, layer: LayerSettings) -> None:
        super().__init__()
        self.settings = settings

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        """What the dynamics and the reward head read. There may be several actions for each row of objects.

        While training with `guided`, it is told which objects `changed`: [rows, objects].
        """
        raise NotImplementedError

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        """The output for every object. `narrow` takes an object's width to its features'.

        Unless this is overridden, each prediction goes back to the objects that it was made of.
        """
        assert selection.weights is not None
        return selection.weights.mT @ narrow(predicted.features)


class NoBottleneck(Bottleneck):
    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        return Selection(objects)

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        return narrow(predicted.features)


class SlotBottleneck(Bottleneck):
    """The paper's: learned queries gather the slots, and then each object queries the predicted slots.

    With relative positions, a slot lies where its attention does, and an object far from all reads nothing.
    """

    def __init__(self, width: int, action: int, settings: BottleneckSettings, layer: LayerSettings) -> None:
        super().__init__(width, action, settings, layer)
        self.relative = layer.relative
        self.layer = Layer(width, layer, layer.depth, action)
        self.queries = nn.Parameter(nn.init.xavier_normal_(torch.empty(settings.size, width)))
        self.gather = Attention(width, layer, relative=False)
        self.scatter = Attention(width, layer, layer.relative, width + action)
        self.merge = Mlp(2 * width + action, layer.hidden, width) if settings.integration == "mlp" else None

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        objects = self.layer(objects, action)
        scores = self.gather.scores(Objects(self.queries[None], objects.places), objects)
        loss = None
        if changed is not None:
            shares = scores.log_softmax(-1)
            loss = -(shares.mean(1).max(1).values * changed).sum(1)
            if self.settings.focus:
                # A slot that is left to roam shows the outcome head cells that mean nothing.
                on_changes = (shares - MASKED * ~changed[:, None, None]).logsumexp(-1).mean((1, 2))
                loss = loss - self.settings.focus * on_changes * changed.any(1)
        if self.settings.attention == "top_k":
            top = scores.topk(min(self.settings.size, scores.shape[-1]), sorted=False)
            weights = torch.zeros_like(scores).scatter(-1, top.indices, top.values.softmax(-1))
        else:
            weights = scores.softmax(-1)
        slots = Objects(self.gather.read(weights, objects), weights.detach() @ objects.places[0, 0])
        return Selection(slots, weights.detach().mean(1), loss)

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        queries = Objects(with_action(objects.repeated(len(action)).features, action), objects.places)
        read = self.scatter(queries, predicted, or_nothing=self.relative)
        return narrow(self.merge(torch.cat([queries.features, read], -1)) if self.merge else read)


class TopKBottleneck(Bottleneck):
    """The objects likeliest to change go through the dynamics as they are, and no others change."""

    def __init__(self, width: int, action: int, settings: BottleneckSettings, layer: LayerSettings) -> None:
        super().__init__(width, action, settings, layer)
        self.layer, self.score = Layer(width, layer, layer.depth, action), nn.Linear(width, 1)

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        features, places = self.layer(objects, action)
        scores, loss = self.score(features)[..., 0], None
        if changed is not None:
            loss = functional.binary_cross_entropy_with_logits(scores, changed.float(), reduction="none").sum(
                1
            )
            scores = scores + 1000 * changed  # so that the dynamics learn before the scores have
        picks = scores.topk(min(self.settings.size, scores.shape[1]), sorted=False).indices
        weights = torch.zeros(*picks.shape, scores.shape[1], device=picks.device).scatter_(
            2, picks[..., None], 1
        )
        return Selection(Objects(weights @ features, places[0, 0][picks][:, None]), weights, loss)


def build_bottleneck(
    width: int, action: int, settings: BottleneckSettings, layer: LayerSettings
) -> Bottleneck:
    if settings.target:
        return settings.build(Bottleneck, width, action, settings, layer)
    kinds = {"none": NoBottleneck, "slots": SlotBottleneck, "picked": TopKBottleneck}
    return kinds[settings.kind](width, action, settings, layer)
