"""The two things that a set agent learns: values by double DQN, and a model from what surprises it."""

import copy
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from worldsweep.agents.base import Compute
from worldsweep.agents.optimisers import OPTIMISERS
from worldsweep.agents.sets import atoms
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.replay import Rarity, Replay, SumTree
from worldsweep.agents.sets.settings import OptimiserSettings, ValueSettings
from worldsweep.agents.sets.value import ValueNetwork

WARM_UP_SHARE = 0.02
RARITY_EXPONENT = 0.75
SURPRISE_WEIGHT = 0.3
CACHED_OBJECTS = 2048  # in a piece of a batch on a CPU


class Descent:
    """An optimiser, its schedule and its clipping."""

    def __init__(
        self, parameters: Iterable[Tensor], settings: OptimiserSettings, compute: Compute, objects: int
    ) -> None:
        self.compute, self.objects = compute, objects  # of a state
        self.settings, betas = settings, (0.9, 0.99 if settings.kind == "soap" else 0.999)
        self.optimiser = OPTIMISERS[settings.kind](parameters, betas, settings.epsilon, settings.weight_decay)

    def prepare(self, progress: float) -> None:
        """`progress` is the share of the updates that came before this one."""
        settings, scale = self.settings, 1.0
        if settings.decay_share:
            scale = min(0.05 + progress / WARM_UP_SHARE, 1, (1 - progress) / settings.decay_share)
        self.optimiser.prepare(settings.learning_rate * scale)

    def __call__(
        self, loss: Callable[..., tuple[Tensor, Tensor]], steps: Transitions, *others: Tensor
    ) -> Tensor:
        """`loss` gives a sum over the rows that it is given, and figures [any, rows], which are returned."""

        def piece(*batch: Any) -> tuple[Tensor, Tensor]:
            total, figures = loss(*batch)
            return self.optimiser.gradient(total), figures.detach()

        count = max(self.compute.threads, len(steps.action) * self.objects // CACHED_OBJECTS)
        gradients, figures = zip(*self.compute.in_pieces(piece, count, steps, *others), strict=True)
        self.optimiser.step(reduce(torch.add, gradients).clamp_(-self.settings.clip, self.settings.clip))
        return torch.cat(figures, 1)


class ValueLearning(nn.Module):
    def __init__(
        self, settings: ValueSettings, encoder: Encoder, network: ValueNetwork, capacity: int, discount: float
    ) -> None:
        super().__init__()
        self.settings, self.discount = settings, discount
        self.online = nn.Sequential(encoder, network)
        self.target = copy.deepcopy(self.online, {id(encoder.cells): encoder.cells}).requires_grad_(False)
        self.tree = SumTree(capacity) if settings.priority_exponent else None

    def welcome(self, slots: Tensor) -> None:
        """New transitions get the priority of the greatest possible error."""
        if self.tree:
            self.tree.put(slots, torch.ones(len(slots), device=slots.device))

    def draw(self, replay: Replay) -> tuple[Tensor, Tensor]:
        """Slots, and their importance weights."""
        if not self.tree:
            slots = replay.uniform(self.settings.batch_size)
            return slots, torch.ones(len(slots), device=slots.device)
        slots, priorities = self.tree.draw(self.settings.batch_size)
        return slots, (priorities.min() / priorities) ** self.settings.importance_exponent

    @torch.no_grad()
    def targets(self, steps: Transitions) -> Tensor:
        best = atoms.mean(self.online(steps.after)).argmax(1, keepdim=True)
        onwards = atoms.mean(self.target(steps.after)).gather(1, best)[:, 0]
        return steps.reward + self.discount * onwards * ~steps.terminated

    def loss(self, steps: Transitions, weights: Tensor) -> tuple[Tensor, Tensor]:
        """With each row's own loss, value and target."""
        targets = self.targets(steps)
        logits = self.online(steps.before).take_along_dim(steps.action[:, None, None], 1)[:, 0]
        losses = atoms.divergence(logits, targets)
        return losses @ weights, torch.stack([losses.detach(), atoms.mean(logits.detach()), targets])

    def learn(
        self, descent: Descent, steps: Transitions, slots: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """Imagined `steps` follow the real ones, which came from `slots` and now get their new priorities."""
        weights = torch.cat([weights, weights.mean().expand(len(steps.action) - len(slots))])
        losses, values, targets = descent(self.loss, steps, weights)
        if self.tree:
            errors = (values - targets)[: len(slots)].abs()
            self.tree.put(slots, (errors + self.settings.priority_floor) ** self.settings.priority_exponent)
        return {"loss/td": losses.mean(), "value/mean": values.mean()}

    @torch.no_grad()
    def follow(self, rate: float) -> None:
        torch._foreach_lerp_(list(self.target.parameters()), list(self.online.parameters()), rate)


class ModelLearning(nn.Module):
    """With a batch of its own, it draws rare kinds of event, and those that it got wrong, more often."""

    def __init__(self, encoder: Encoder, model: WorldModel, capacity: int) -> None:
        super().__init__()
        self.encoder, self.model, self.rarity = encoder, model, Rarity()
        self.tree = SumTree(capacity) if model.settings.batch_size else None

    @torch.no_grad()
    def welcome(self, slots: Tensor, steps: Transitions, judged: bool) -> None:
        events = self.encoder.cells.event(steps)
        self.rarity.add(events)
        if self.tree and judged:
            before, after = map(self.encoder.cells.perceived, (steps.before, steps.after))
            losses = self.model.losses(self.encoder, steps._replace(before=before, after=after))
            self._prioritise(slots, steps, torch.stack(list(losses.values())))
        elif self.tree:
            self.tree.put(slots, self.rarity(events) ** RARITY_EXPONENT)

    def learn(self, descent: Descent, steps: Transitions, slots: Tensor) -> dict[str, Tensor]:
        names: list[str] = []

        def loss(piece: Transitions) -> tuple[Tensor, Tensor]:
            names[:], terms = zip(*self.model.losses(self.encoder, piece).items(), strict=True)
            return (stacked := torch.stack(terms)).sum() / len(slots), stacked

        self._prioritise(slots, steps, terms := descent(loss, steps))
        return {f"loss/{name}": mean for name, mean in zip(names, terms.mean(1), strict=True)}

    def _prioritise(self, slots: Tensor, steps: Transitions, terms: Tensor) -> None:
        if self.tree:
            rarity = self.rarity(self.encoder.cells.event(steps)) ** RARITY_EXPONENT
            self.tree.put(slots, rarity + SURPRISE_WEIGHT * terms.sum(0).clamp(0, 1))
