"""Encoders and decoders for planes of ones and zeros, and for frames with vectors beside them."""

import math

import torch
from torch import Tensor, nn

from worldsweep.agents.planet.vectors import dense
from worldsweep.agents.planet.vision import Decoder, Shape

CHANNELS = 16


def planes_encoder(shape: Shape, embedding: int, activation: type[nn.Module]) -> nn.Sequential:
    """From [rows, planes, width, height]."""
    width, height, planes = shape
    return nn.Sequential(
        nn.Conv2d(planes, CHANNELS, 3, padding=1),
        activation(),
        nn.Flatten(),
        nn.Linear(CHANNELS * width * height, embedding),
        nn.LayerNorm(embedding),
    )


class PlanesDecoder(Decoder):
    def __init__(self, state: int, hidden: int, shape: Shape, activation: type[nn.Module]) -> None:
        super().__init__()
        self.shape = (shape[2], *shape[:2])
        self.layers = dense(state, hidden, math.prod(shape), activation)

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states).unflatten(1, self.shape).float()


class MixedEncoder(nn.Module):
    """From a frame's pixels and then a vector, all in one row, to the sum of their embeddings."""

    def __init__(self, frames: nn.Module, vectors: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.frames, self.vectors, self.shape = frames, vectors, shape

    def forward(self, rows: Tensor) -> Tensor:
        pixels, vectors = rows.tensor_split([math.prod(self.shape)], 1)
        return self.frames(pixels.unflatten(1, self.shape)) + self.vectors(vectors)


class MixedDecoder(Decoder):
    """A squared error in the vector counts `emphasis` times as much as one in a pixel."""

    def __init__(self, frames: Decoder, vectors: Decoder, shape: Shape, emphasis: float) -> None:
        super().__init__()
        self.frames, self.vectors, self.pixels, self.emphasis = frames, vectors, math.prod(shape), emphasis

    def forward(self, states: Tensor) -> Tensor:
        return torch.cat([self.frames(states).flatten(1).float(), self.vectors(states)], 1)

    def _error(self, states: Tensor, pixels: Tensor) -> Tensor:
        errors = (self(states) - pixels).square()
        return errors[:, : self.pixels].sum() + self.emphasis * errors[:, self.pixels :].sum()
