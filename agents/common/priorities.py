"""Priorities for the slots of a replay (Schaul et al. 2016)."""

import math

import torch
from torch import Tensor, nn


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

    def sample(self, rows: int) -> tuple[Tensor, Tensor]:
        """Slots in proportion to their priorities, and those priorities."""
        shares = 1 - torch.rand(2, rows, 1, dtype=torch.float64, device=self.sums.device)  # never 0
        totals = self.sums.cumsum(0)
        blocks = torch.searchsorted(totals, shares[0, :, 0] * totals[-1])
        totals = self.leaves[blocks].cumsum(1, dtype=torch.float64)
        slots = blocks * self.side + torch.searchsorted(totals, shares[1] * totals[:, -1:])[:, 0]
        return slots, self.leaves.take(slots)
