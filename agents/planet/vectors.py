"""Vectors in place of frames."""

import torch
from torch import Tensor, nn

from worldsweep.agents.planet.vision import Decoder

SMALLEST_SPREAD, FARTHEST = 1e-2, 10.0


class Standard(nn.Module):
    """Each number in standard deviations from its mean, over all the experience so far."""

    moments: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, size, dtype=torch.float64))  # sums of x⁰, x¹ and x²

    def watch(self, vectors: Tensor) -> None:
        vectors = vectors.double()
        self.moments += torch.stack([torch.ones_like(vectors), vectors, vectors.square()]).sum(1)

    def forward(self, vectors: Tensor) -> Tensor:
        mean, square = self.moments[1:] / self.moments[0].clamp(min=1)
        spread = (square - mean.square()).clamp(min=SMALLEST_SPREAD**2).sqrt()
        return ((vectors - mean) / spread).float().clamp(-FARTHEST, FARTHEST)


def dense(before: int, hidden: int, after: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(nn.Linear(before, hidden), activation(), nn.Linear(hidden, after))


class VectorDecoder(Decoder):
    def __init__(self, state: int, hidden: int, size: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.layers = dense(state, hidden, size, activation)

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states).float()
