"""Training the world model, most of all on what is rare and on what it gets wrong."""

import torch
from torch import Tensor, nn

from worldsweep.agents.common.hooks import AddedLoss, AddedLosses, Sizes
from worldsweep.agents.common.priorities import SumTree
from worldsweep.agents.common.replay import Batch
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.replay import EventCounts, Replay

RARITY_EXPONENT = 0.75
SURPRISE_WEIGHT = 0.3


class ModelLearning(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        model: WorldModel,
        losses: dict[str, AddedLoss],
        replay: Replay,
        updates: range,
    ) -> None:
        super().__init__()
        self.settings, self.updates = model.settings, updates
        self.encoder, self.model, self.event_counts = encoder, model, EventCounts()
        self.priorities = SumTree(replay.capacity) if self.settings.batch_size else None
        self.added_losses = AddedLosses(
            losses, Sizes(encoder.features, encoder.features, model.actions.count)
        )
        self.optimiser = self.settings.optimiser.build(self.to(replay.device).parameters())

    def losses(self, batch: Transitions, progress: Tensor) -> dict[str, Tensor]:
        """The means of the model's losses and of any added ones, and each row's "surprise"."""
        embeddings = self.encoder(batch.obs)
        prediction, terms = self.model.losses(self.encoder, embeddings, batch)
        surprise = torch.stack([*terms.values()]).sum(0)
        outputs = {"loss": surprise.mean(), "surprise": surprise} | {
            f"loss/{name}": term.mean() for name, term in terms.items()
        }
        if not self.added_losses:
            return outputs
        observed, predicted = (
            torch.stack([embeddings, next_objects]).flatten(2, 3)
            for next_objects in (self.encoder(batch.next_obs), prediction.features)
        )
        return self.added_losses(outputs, self._as_sequences(batch), observed, predicted, progress)

    def is_due(self, number: int) -> bool:
        return number in self.updates and (number + 1) % self.settings.every == 0

    def update(self, number: int, batch: Transitions, slots: Tensor) -> dict[str, Tensor]:
        self.optimiser.prepare(progress := number / len(self.updates))
        return self.learn(batch, slots, batch.reward.new_full((), progress))

    def learn(self, batch: Transitions, slots: Tensor, progress: Tensor) -> dict[str, Tensor]:
        outputs = self.optimiser.minimise(self.losses, batch, progress)
        self._prioritise(slots, self.encoder.cells.event(batch), outputs.pop("surprise"))
        return {name: value for name, value in outputs.items() if name != "loss"}

    @torch.no_grad()
    def set_initial_priority(self, slots: Tensor, steps: Transitions, screened: bool) -> None:
        """The surprise of steps that are not `screened` is unknown until they are first drawn."""
        cells, surprise = self.encoder.cells, torch.zeros_like(steps.reward)
        self.event_counts.add(events := cells.event(steps))
        if self.priorities and screened:
            seen = steps._replace(obs=cells.perceived(steps.obs), next_obs=cells.perceived(steps.next_obs))
            surprise = torch.stack(
                [*self.model.losses(self.encoder, self.encoder(seen.obs), seen)[1].values()]
            ).sum(0)
        self._prioritise(slots, events, surprise)

    def _prioritise(self, slots: Tensor, events: Tensor, surprise: Tensor) -> None:
        if self.priorities:
            rarity = self.event_counts.rarity(events) ** RARITY_EXPONENT
            self.priorities.put(slots, rarity + SURPRISE_WEIGHT * surprise.clamp(0, 1))

    def _as_sequences(self, batch: Transitions) -> Batch:
        """Each transition as a sequence of its two observations."""
        observations = self.encoder.cells.observations(torch.stack([batch.obs, batch.next_obs]))
        actions, rewards, is_terminal = (
            torch.stack([torch.zeros_like(column), column])
            for column in (self.model.actions.to_vectors(batch.action), batch.reward, batch.terminated)
        )
        return Batch(observations, actions, rewards, torch.zeros_like(is_terminal), is_terminal)
