"""A replay of sequences, for recurrent models."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from worldsweep.agents.base import Unsuited
from worldsweep.agents.common.distributions import symlog
from worldsweep.agents.common.ring import Ring
from worldsweep.envs.base import EnvSpec, Outcome

LEVELS = 16  # of reward, among which sampling is balanced
BRIEF = 4  # decisions. A shorter episode waits for more, or the replay would be mostly overlaps


class Batch(NamedTuple):
    """Sequences, [time, rows, ...]. Entry t is an observation, the action that led to it, and its reward."""

    observations: Tensor
    actions: Tensor  # as vectors, so discrete ones are one-hot
    rewards: Tensor
    is_first: Tensor  # whether the observation begins an episode, so that no action or reward led to it
    is_terminal: Tensor
    targets: Tensor | None = None  # for the decoder, where an augmentation makes them differ from the input


class SequenceReplay:
    """Each explorer's experience is gathered apart, and joins the ring `stretch` decisions at a time.

    Stretches overlap by one entry less than a chunk, so each chunk lies in just one. With `spanning`, chunks
    run on into the next episode. Otherwise a short episode would be in no chunk, and an ending in only one.
    """

    def __init__(
        self,
        spec: EnvSpec,
        explorers: int,
        chunk: int,
        stretch: int,
        capacity: int,
        expected: int,
        device: torch.device,
        spanning: bool = False,
        padding: int = 0,
    ) -> None:
        """An episode begins with `padding` more copies of its first entry, from which frames are stacked."""
        self.padding = padding
        self.chunk, self.stretch, self.device, self.spanning = chunk, stretch, device, spanning
        layout = {
            "observations": (spec.observation_shape, spec.dtype),
            "actions": ((spec.actions.size,), torch.float32),
            "rewards": ((), torch.float32),
        } | dict.fromkeys(["is_first", "is_terminal", "starts_chunk"], ((), torch.bool))
        self.ring = Ring(layout, capacity, device, expected)
        self.pending: list[list[list[Tensor]]] = [[] for _ in range(explorers)]
        self.decisions = [0] * explorers
        self.indexed: tuple[int, float] | None = None  # the count and balance that the next two are for
        self.starts = self.cumulative_weights = torch.empty(0)

    def add(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        """One decision of each explorer, on the CPU."""
        last = (outcome.terminated | outcome.truncated).tolist()
        for row, (entries, ends) in enumerate(zip(self.pending, last, strict=True)):
            terminal = outcome.terminated[row]
            no = torch.zeros_like(terminal)
            if not entries or not self.decisions[row]:
                nothing = map(torch.zeros_like, (action[row], outcome.reward[row]))
                entries += [[observation[row], *nothing, ~no, no]] * (1 + self.padding)
                self.decisions[row] = 0
            entries.append([next_observation[row], action[row], outcome.reward[row], no, terminal])
            self.decisions[row] += 1
            if len(entries) >= self.chunk and self._is_due(self.decisions[row], len(entries), ends):
                self.add_stretch(Batch(*map(torch.stack, zip(*entries, strict=True))))
                del entries[: 1 - self.chunk]
            if ends:
                self.decisions[row] = 0
            if ends and not self.spanning:
                entries.clear()

    def _is_due(self, decisions: int, entries: int, ends: bool) -> bool:
        if not self.spanning:
            return ends or decisions % self.stretch == 0
        whole = decisions % self.stretch == 0 or entries >= self.chunk + self.stretch
        return whole or not len(self.ring) or (ends and decisions >= BRIEF)

    def add_stretch(self, stretch: Batch) -> None:
        """The ring drops the oldest entries first, so a chunk is whole for as long as its start is there."""
        length = len(stretch.rewards)
        starts_chunk = torch.arange(length, device=self.device) <= length - self.chunk
        self.ring.add(stretch._asdict() | {"starts_chunk": starts_chunk})

    def sample(self, rows: int, balance: float = 0) -> Batch:
        """Each chunk is drawn in proportion to the rarity of its level of reward, to the power `balance`."""
        if not len(self.ring):
            raise Unsuited(
                f"no episode has filled a chunk of {self.chunk} frames; the remedy is agent.ends=true"
            )
        if self.indexed != (self.ring.count, balance):
            self.indexed = self.ring.count, balance
            self.starts = self.ring.columns["starts_chunk"][: len(self.ring)].nonzero()[:, 0]
            if balance:
                self.cumulative_weights = self._weights(balance).cumsum(0)
        if balance:
            shares = torch.rand(rows, dtype=torch.float64, device=self.device)
            chosen = torch.searchsorted(self.cumulative_weights, shares * self.cumulative_weights[-1])
        else:
            chosen = torch.randint(len(self.starts), (rows,), device=self.device)
        slots = self.starts[chosen] + torch.arange(self.chunk, device=self.device)[:, None]
        columns = self.ring[slots.flatten() % self.ring.capacity]
        del columns["starts_chunk"]
        return Batch(**{name: column.unflatten(0, slots.shape) for name, column in columns.items()})

    def _weights(self, balance: float) -> Tensor:
        rewards = self.ring.columns["rewards"][: len(self.ring)]
        sums = torch.cat([rewards, rewards[: self.chunk]]).double().cumsum(0)
        means = symlog((sums[self.starts + self.chunk - 1] - sums[self.starts]) / (self.chunk - 1))
        low, high = means.aminmax()
        levels = ((means - low) / (high - low + 1e-9) * LEVELS).long().clamp(max=LEVELS - 1)
        counts = means.new_zeros(LEVELS).index_add_(0, levels, torch.ones_like(means))
        return counts[levels] ** -balance

    def state_dict(self) -> dict[str, Any]:
        """What has not joined the ring yet."""
        return {"pending": self.pending, "decisions": self.decisions}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.pending, self.decisions = saved["pending"], saved["decisions"]
