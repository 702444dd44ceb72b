"""Double Q-learning with a distributional value network and prioritised replay."""

import copy

import torch
from torch import Tensor, nn

from worldsweep.agents.common.distributions import TwoHot
from worldsweep.agents.common.optimiser import update_target
from worldsweep.agents.common.priorities import SumTree
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.replay import Replay
from worldsweep.agents.sets.settings import ValueSettings
from worldsweep.agents.sets.value import ValueNetwork


class QLearning(nn.Module):
    def __init__(
        self,
        settings: ValueSettings,
        encoder: Encoder,
        network: ValueNetwork,
        discount: float,
        replay: Replay,
        updates: range,
    ) -> None:
        """If its `updates` follow others, then those have trained the encoder, which it leaves as it is."""
        super().__init__()
        self.settings, self.discount, self.replay, self.updates = settings, discount, replay, updates
        self.online = nn.Sequential(encoder, network)
        self.target = copy.deepcopy(self.online, {id(encoder.cells): encoder.cells}).requires_grad_(False)
        self.priorities = SumTree(replay.capacity).to(replay.device) if settings.priority_exponent else None
        self.optimiser = settings.optimiser.build((network if updates.start else self.online).parameters())

    def losses(self, batch: Transitions, weights: Tensor) -> dict[str, Tensor]:
        """Each is [rows]."""
        targets = self.td_targets(batch)
        q = TwoHot(self.online(batch.obs).take_along_dim(batch.action[:, None, None], 1)[:, 0])
        errors = q.loss(targets)
        return {"loss": weights * errors, "td": errors, "value": q.mean(), "target": targets}

    @torch.no_grad()
    def td_targets(self, batch: Transitions) -> Tensor:
        best = TwoHot(self.online(batch.next_obs)).mean().argmax(1, keepdim=True)
        next_value = TwoHot(self.target(batch.next_obs)).mean().gather(1, best)[:, 0]
        return batch.reward + self.discount * next_value * ~batch.terminated

    def sample(self) -> tuple[Tensor, Tensor]:
        """Slots of the replay, and their importance weights."""
        if not self.priorities:
            slots = self.replay.sample_slots(self.settings.batch_size)
            return slots, torch.ones(len(slots), device=slots.device)
        slots, priorities = self.priorities.sample(self.settings.batch_size)
        return slots, (priorities.min() / priorities) ** self.settings.importance_exponent

    def update(self, number: int, batch: Transitions, slots: Tensor, weights: Tensor) -> dict[str, Tensor]:
        self.optimiser.prepare((number - self.updates.start) / len(self.updates))
        metrics = self.learn(batch, slots, weights)
        if number == self.updates.start:  # the encoder may have learned since the target was made
            update_target(self.target, self.online, 1.0)
        elif (number + 1) % self.settings.target_every == 0:
            update_target(self.target, self.online, self.settings.target_rate)
        return metrics

    def learn(self, batch: Transitions, slots: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """The first rows came from `slots`, and get new priorities. Any others are imagined."""
        weights = torch.cat([weights, weights.mean().expand(len(batch.action) - len(slots))])
        outputs = self.optimiser.minimise(self.losses, batch, weights)
        if self.priorities:
            errors = (outputs["value"] - outputs["target"])[: len(slots)].abs()
            self.priorities.put(
                slots, (errors + self.settings.priority_floor) ** self.settings.priority_exponent
            )
        return {"loss/td": outputs["td"].mean(), "value/mean": outputs["value"].mean()}

    def set_initial_priority(self, slots: Tensor) -> None:
        """New transitions get that of the greatest possible error."""
        if self.priorities:
            self.priorities.put(slots, torch.ones(len(slots), device=slots.device))
