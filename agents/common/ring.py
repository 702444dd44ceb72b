"""The storage of every replay: a ring buffer of rows, in which the newest take the places of the oldest."""

import math
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor

from worldsweep.agents.base import Piece, to_device

PIECE_BYTES = 1 << 21

Layout = Mapping[str, tuple[tuple[int, ...], torch.dtype]]
"""The shape and type of one row of each column."""


class Ring:
    def __init__(self, layout: Layout, capacity: int, device: torch.device, expected: int = 0) -> None:
        """Memory is taken for `expected` rows when the first arrives, and grows up to the `capacity`."""
        self.capacity, self.expected, self.device = capacity, min(expected or capacity, capacity), device
        self.count = 0  # of all the rows that were ever added
        self.columns = {
            name: torch.empty(0, *shape, dtype=dtype, device=device)
            for name, (shape, dtype) in layout.items()
        }
        self.row_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values())

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def __getitem__(self, slots: Tensor) -> dict[str, Tensor]:
        return {name: column.index_select(0, slots) for name, column in self.columns.items()}

    def add(self, rows: Mapping[str, Tensor]) -> Tensor:
        """Gives the slots that they went to."""
        start, self.count = self.count, self.count + len(rows[next(iter(self.columns))])
        slots = torch.arange(start, self.count, device=self.device) % self.capacity
        if len(self) > self.expected:
            self.expected = min(2 * len(self), self.capacity)
        for name, column in self.columns.items():
            if len(column) < self.expected:
                column.resize_(self.expected, *column.shape[1:])
            column.index_copy_(0, slots, to_device(rows[name], self.device).to(column.dtype))
        return slots

    def sample_slots(self, count: int) -> Tensor:
        return torch.randint(len(self), (count,), device=self.device)

    def pieces(self) -> dict[str, Piece]:
        """Oldest first, each named by its rows' numbers since the run began."""
        oldest, size = self.count - len(self), math.ceil(PIECE_BYTES / self.row_bytes)
        laps = (oldest - oldest % self.capacity, self.count - self.count % self.capacity)
        cuts = {lap + offset for lap in laps for offset in range(0, len(self), size)}
        pieces = {}
        for start, stop in pairwise(
            sorted({oldest, self.count, *(c for c in cuts if oldest < c < self.count)})
        ):
            slots = slice(start % self.capacity, start % self.capacity + stop - start)
            piece = {name: column[slots] for name, column in self.columns.items()}
            pieces[f"rows-{start}-{stop}"] = piece | {"start": torch.tensor(start)}
        return pieces

    def load(self, piece: Piece) -> None:
        self.count = int(piece["start"])
        self.add(piece)
