"""The two things that a set agent learns: values by double DQN, and a model from what surprises it."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from worldsweep.agents.sets import atoms
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.replay import Rarity, Replay, SumTree
from worldsweep.agents.sets.settings import OptimiserSettings, ValueSettings
from worldsweep.agents.sets.value import ValueNetwork
from worldsweep.agents.soap import Soap

WARM_UP_SHARE = 0.02
RARITY_EXPONENT = 0.75
SURPRISE_WEIGHT = 0.3


class Descent:
    """An optimiser, its schedule and its clipping."""

    def __init__(self, parameters: Iterable[Tensor], settings: OptimiserSettings) -> None:
        self.parameters, self.settings = list(parameters), settings
        rate, epsilon, decay = settings.learning_rate, settings.epsilon, settings.weight_decay
        self.optimiser: torch.optim.Optimizer = (
            Soap(self.parameters, rate, (0.9, 0.99), epsilon, decay)
            if settings.kind == "soap"
            else torch.optim.AdamW(self.parameters, rate, eps=epsilon, weight_decay=decay, fused=True)
        )

    def __call__(self, loss: Tensor, progress: float) -> None:
        """`progress` is the share of the updates that came before this one."""
        settings, scale = self.settings, 1.0
        if settings.decay_share:
            scale = min(0.05 + progress / WARM_UP_SHARE, 1, (1 - progress) / settings.decay_share)
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * scale
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        nn.utils.clip_grad_value_(self.parameters, settings.clip, foreach=True)
        self.optimiser.step()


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

    def loss(self, steps: Transitions, slots: Tensor, weights: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Imagined `steps` follow the real ones, which came from `slots` and now get their new priorities."""
        settings, targets = self.settings, self.targets(steps)
        logits = self.online(steps.before)[torch.arange(len(targets), device=slots.device), steps.action]
        losses, values = atoms.divergence(logits, targets), atoms.mean(logits.detach())
        if self.tree:
            errors = (values - targets)[: len(slots)].abs()
            self.tree.put(slots, (errors + settings.priority_floor) ** settings.priority_exponent)
        weights = torch.cat([weights, weights.mean().expand(len(targets) - len(slots))])
        return losses @ weights, {"loss/td": losses.detach().mean(), "value/mean": values.mean()}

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
            self.loss(steps._replace(before=before, after=after), slots)
        elif self.tree:
            self.tree.put(slots, self.rarity(events) ** RARITY_EXPONENT)

    def loss(self, steps: Transitions, slots: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        losses = self.model.losses(self.encoder, steps)
        terms = torch.stack(list(losses.values()))
        if self.tree:
            rarity = self.rarity(self.encoder.cells.event(steps)) ** RARITY_EXPONENT
            self.tree.put(slots, rarity + SURPRISE_WEIGHT * terms.detach().sum(0).clamp(0, 1))
        means = terms.mean(1)
        return means.sum(), dict(zip((f"loss/{name}" for name in losses), means.detach(), strict=True))
