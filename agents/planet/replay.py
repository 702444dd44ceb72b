"""Episodes on the device, sampled as chunks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from worldsweep.agents.base import Piece, Unsuited
from worldsweep.envs.base import EnvSpec, Outcome

FIRST, TERMINAL = 1, 2  # the marks of frames
LEVELS = 16  # of reward, among which sampling is balanced
BRIEF = 4  # decisions: a shorter episode waits for more, or the store would be mostly overlaps


class Chunks(NamedTuple):
    """[time, batch, ...]. Entry t is a frame, the action that led to it, and that action's reward."""

    frames: Tensor
    actions: Tensor
    rewards: Tensor
    marks: Tensor


class Replay:
    """Each explorer's episode grows apart, and joins the store in stretches.

    Stretches overlap by one frame less than a chunk, so each chunk lies in just one. With `spanning`, chunks
    run on into the explorer's next episode: otherwise a short episode would be in none, and an ending in only
    one.
    """

    def __init__(
        self,
        spec: EnvSpec,
        explorers: int,
        chunk: int,
        stretch: int,
        capacity: int,
        device: torch.device,
        spanning: bool = False,
    ) -> None:
        """`stretch` is in decisions. `capacity` is the expected number of frames, and the store can grow."""
        self.chunk, self.stretch, self.device, self.spanning = chunk, stretch, device, spanning
        self.store = Chunks(
            torch.empty(0, *spec.observation_shape, dtype=spec.dtype, device=device),
            torch.empty(0, spec.actions.size, device=device),
            torch.empty(0, device=device),
            torch.empty(0, dtype=torch.uint8, device=device),
        )
        self.capacity, self.size = capacity, 0
        self.spans: list[slice] = []
        self.starts = torch.empty(0, dtype=torch.long, device=device)
        self.totals: Tensor | None = None  # of the starts' weights, until there are more
        self.growing: list[list[list[Tensor]]] = [[] for _ in range(explorers)]
        self.decisions = [0] * explorers

    def add(self, frame: Tensor, action: Tensor, outcome: Outcome, next_frame: Tensor) -> None:
        """One decision of each explorer."""
        last, marks = (outcome.terminated | outcome.truncated).tolist(), TERMINAL * outcome.terminated.byte()
        for row, (entries, ends) in enumerate(zip(self.growing, last, strict=True)):
            if not entries or not self.decisions[row]:
                blank = map(torch.zeros_like, (action[row], outcome.reward[row]))
                entries.append([frame[row], *blank, torch.full_like(marks[row], FIRST)])
                self.decisions[row] = 0
            entries.append([next_frame[row], action[row], outcome.reward[row], marks[row]])
            self.decisions[row] += 1
            if len(entries) >= self.chunk and self._is_due(self.decisions[row], len(entries), ends):
                columns = map(torch.stack, zip(*entries, strict=True))
                self.add_stretch(dict(zip(Chunks._fields, columns, strict=True)))
                del entries[: 1 - self.chunk]
            if ends:
                self.decisions[row] = 0
            if ends and not self.spanning:
                entries.clear()

    def _is_due(self, decisions: int, entries: int, ends: bool) -> bool:
        if not self.spanning:
            return ends or decisions % self.stretch == 0
        whole = decisions % self.stretch == 0 or entries >= self.chunk + self.stretch
        return whole or not self.size or (ends and decisions >= BRIEF)

    def add_stretch(self, stretch: Piece) -> None:
        span = slice(self.size, self.size + len(stretch["frames"]))
        if span.stop > len(self.store.frames):
            self.capacity = self.capacity if span.stop <= self.capacity else 2 * span.stop
            for column in self.store:
                column.resize_(self.capacity, *column.shape[1:])
        for name, column in self.store._asdict().items():
            column[span] = stretch.get(name, 0)  # checkpoints of 0.3.0 and before have no marks
        self.spans.append(span)
        self.size = span.stop
        starts = torch.arange(span.start, max(span.start, span.stop - self.chunk + 1), device=self.device)
        self.starts, self.totals = torch.cat([self.starts, starts]), None

    def sample(self, batch: int, balance: float = 0) -> Chunks:
        """Each chunk is drawn in proportion to the rarity of its level of reward, to the power `balance`."""
        if not len(self.starts):
            raise Unsuited(
                f"no episode has filled a chunk of {self.chunk} frames; the remedy is agent.ends=true"
            )
        if not balance:
            starts = self.starts[torch.randint(len(self.starts), (batch,), device=self.device)]
        else:
            self.totals = self._weights(balance).cumsum(0) if self.totals is None else self.totals
            shares = torch.rand(batch, dtype=torch.float64, device=self.device)
            starts = self.starts[torch.searchsorted(self.totals, shares * self.totals[-1])]
        index = (starts + torch.arange(self.chunk, device=self.device)[:, None]).flatten()
        return Chunks(*(column.index_select(0, index).unflatten(0, (-1, batch)) for column in self.store))

    def _weights(self, balance: float) -> Tensor:
        sums = self.store.rewards[: self.size].double().cumsum(0)
        means = (sums[self.starts + self.chunk - 1] - sums[self.starts]) / (self.chunk - 1)
        means = means.sign() * means.abs().log1p()
        low, high = means.aminmax()
        levels = ((means - low) / (high - low + 1e-9) * LEVELS).long().clamp(max=LEVELS - 1)
        counts = means.new_zeros(LEVELS).index_add_(0, levels, torch.ones_like(means))
        return counts[levels] ** -balance

    def pieces(self) -> dict[str, Piece]:
        return {
            str(number): {name: column[span] for name, column in self.store._asdict().items()}
            for number, span in enumerate(self.spans)
        }

    def state_dict(self) -> dict[str, Any]:
        """What has not joined the store yet."""
        return {"growing": self.growing, "decisions": self.decisions}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.decisions, unmarked = saved["decisions"], torch.zeros((), dtype=torch.uint8)
        self.growing = [
            [[value.to(self.device) for value in [*entry, unmarked][:4]] for entry in entries]
            for entries in saved["growing"]
        ]
