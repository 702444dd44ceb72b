"""Which objects the dynamics work on, and how their prediction gets back into the whole state."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.sets.layers import UNHEARD, Attention, Layer, Mlp, Objects, with_action
from worldsweep.agents.sets.settings import BottleneckSettings, LayerSettings


class Selection(NamedTuple):
    objects: Objects
    weights: Tensor | None = None  # [rows, selected, objects]: what each is made of
    miss: Tensor | None = None  # [rows]: the loss for overlooking the objects that changed


class Everything(nn.Module):
    """No bottleneck. `select` may be given several actions for each row of objects."""

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        return Selection(objects)

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        """The output for every object. `narrow` takes an object's width to its features'."""
        return narrow(predicted.features)


class Slots(Everything):
    """The paper's: learned queries gather the slots, and then each object queries the predicted slots.

    With relative positions, a slot lies where its attention does, and an object far from all reads nothing.
    """

    def __init__(self, width: int, action: int, settings: BottleneckSettings, layer: LayerSettings) -> None:
        super().__init__()
        self.settings, self.relative = settings, layer.relative
        self.layer = Layer(width, layer, layer.depth, action)
        self.queries = nn.Parameter(nn.init.xavier_normal_(torch.empty(settings.size, width)))
        self.gather = Attention(width, layer, relative=False)
        self.scatter = Attention(width, layer, layer.relative, width + action)
        self.merge = Mlp(2 * width + action, layer.hidden, width) if settings.integration == "mlp" else None

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        objects = self.layer(objects, action)
        scores = self.gather.scores(Objects(self.queries[None], objects.places), objects)
        miss = None
        if changed is not None:
            shares = scores.log_softmax(-1)
            miss = -(shares.mean(1).max(1).values * changed).sum(1)
            if self.settings.focus:
                # A slot that is left to roam shows the outcome head cells that mean nothing.
                on_changes = (shares - UNHEARD * ~changed[:, None, None]).logsumexp(-1).mean((1, 2))
                miss = miss - self.settings.focus * on_changes * changed.any(1)
        if self.settings.attention == "top_k":
            top = scores.topk(min(self.settings.size, scores.shape[-1]), sorted=False)
            weights = torch.zeros_like(scores).scatter(-1, top.indices, top.values.softmax(-1))
        else:
            weights = scores.softmax(-1)
        slots = Objects(self.gather.read(weights, objects), weights.detach() @ objects.places[0, 0])
        return Selection(slots, weights.detach().mean(1), miss)

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        asking = Objects(with_action(objects.repeated(len(action)).features, action), objects.places)
        read = self.scatter(asking, predicted, or_nothing=self.relative)
        return narrow(self.merge(torch.cat([asking.features, read], -1)) if self.merge else read)


class Picked(Everything):
    """The objects likeliest to change go through the dynamics as they are, and no others change."""

    def __init__(self, width: int, action: int, settings: BottleneckSettings, layer: LayerSettings) -> None:
        super().__init__()
        self.size = settings.size
        self.layer, self.score = Layer(width, layer, layer.depth, action), nn.Linear(width, 1)

    def select(self, objects: Objects, action: Tensor, changed: Tensor | None) -> Selection:
        features, places = self.layer(objects, action)
        scores, miss = self.score(features)[..., 0], None
        if changed is not None:
            miss = functional.binary_cross_entropy_with_logits(scores, changed.float(), reduction="none").sum(
                1
            )
            scores = scores + 1000 * changed  # so that the dynamics learn before the scores have
        picks = scores.topk(min(self.size, scores.shape[1]), sorted=False).indices
        weights = torch.zeros(*picks.shape, scores.shape[1], device=picks.device).scatter_(
            2, picks[..., None], 1
        )
        return Selection(Objects(weights @ features, places[0, 0][picks][:, None]), weights, miss)

    def integrate(
        self, objects: Objects, selection: Selection, predicted: Objects, action: Tensor, narrow: nn.Module
    ) -> Tensor:
        assert selection.weights is not None
        return selection.weights.mT @ narrow(predicted.features)


def make_bottleneck(
    width: int, action: int, settings: BottleneckSettings, layer: LayerSettings
) -> Everything:
    if settings.kind == "none":
        return Everything()
    return {"slots": Slots, "picked": Picked}[settings.kind](width, action, settings, layer)
