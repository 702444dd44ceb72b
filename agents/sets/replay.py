"""A ring of transitions, and ways of drawing from it."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from worldsweep.agents.base import Piece
from worldsweep.agents.sets.cells import Transitions

PIECE = 8192  # transitions
EVENTS = 65_521  # counters, a prime


class Replay:
    """Two bytes a cell. Memory that has not been written to is not yet taken from the system."""

    def __init__(self, capacity: int, shape: tuple[int, ...], device: torch.device) -> None:
        self.capacity, self.count = capacity, 0
        layout = [(shape, torch.int16), ((), torch.int16), ((), torch.float32), ((), torch.bool)]
        self.columns = [
            torch.empty(capacity, *size, dtype=dtype, device=device) for size, dtype in [*layout, layout[0]]
        ]

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def add(self, steps: Transitions) -> Tensor:
        """Gives the slots that they went to."""
        rows, device = len(steps.action), self.columns[0].device
        slots = torch.arange(self.count, self.count + rows, device=device) % self.capacity
        for column, values in zip(self.columns, steps, strict=True):
            column.index_copy_(0, slots, values.to(column))
        self.count += rows
        return slots

    def __getitem__(self, slots: Tensor) -> Transitions:
        before, action, reward, terminated, after = (column.index_select(0, slots) for column in self.columns)
        return Transitions(before.long(), action.long(), reward, terminated, after.long())

    def uniform(self, rows: int) -> Tensor:
        return torch.randint(len(self), (rows,), device=self.columns[0].device)

    def pieces(self) -> dict[str, Piece]:
        """Oldest first, each named by its transitions' numbers since the run began."""
        oldest = self.count - len(self)
        laps = (oldest - oldest % self.capacity, self.count - self.count % self.capacity)
        cuts = {lap + offset for lap in laps for offset in range(0, self.capacity, PIECE)}
        pieces = {}
        for start, stop in pairwise(
            sorted({oldest, self.count, *(c for c in cuts if oldest < c < self.count)})
        ):
            stretch = slice(start % self.capacity, start % self.capacity + stop - start)
            fields = zip(Transitions._fields, self.columns, strict=True)
            pieces[f"{start}-{stop}"] = {name: column[stretch] for name, column in fields}
            pieces[f"{start}-{stop}"]["start"] = torch.tensor(start)
        return pieces

    def load(self, piece: Piece) -> None:
        self.count = int(piece["start"])
        self.add(Transitions(*(piece[name] for name in Transitions._fields)))


class SumTree(nn.Module):
    """Two levels, as wide as each other. A sum is always added up afresh, so it cannot drift."""

    leaves: Tensor
    sums: Tensor

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.side = math.isqrt(capacity - 1) + 1
        self.register_buffer("leaves", torch.zeros(self.side, self.side))
        self.register_buffer("sums", torch.zeros(self.side, dtype=torch.float64))

    def put(self, slots: Tensor, priorities: Tensor) -> None:
        self.leaves.view(-1)[slots] = priorities.nan_to_num(1.0, 1.0)  # divergence shows in the losses
        blocks = slots // self.side
        self.sums[blocks] = self.leaves[blocks].sum(1).double()

    def draw(self, rows: int) -> tuple[Tensor, Tensor]:
        """Slots in proportion to their priorities, and those priorities."""
        shares = 1 - torch.rand(2, rows, 1, dtype=torch.float64, device=self.sums.device)  # never 0
        totals = self.sums.cumsum(0)
        blocks = torch.searchsorted(totals, shares[0, :, 0] * totals[-1])
        totals = self.leaves[blocks].cumsum(1, dtype=torch.float64)
        slots = blocks * self.side + torch.searchsorted(totals, shares[1] * totals[:, -1:])[:, 0]
        return slots, self.leaves.take(slots)


class Rarity(nn.Module):
    """How often each kind of event has happened."""

    counts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(EVENTS))

    def add(self, events: Tensor) -> None:
        self.counts.index_add_(0, events % EVENTS, torch.ones_like(events, dtype=torch.float32))

    def forward(self, events: Tensor) -> Tensor:
        return 1 / (1 + self.counts[events % EVENTS])
