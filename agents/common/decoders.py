"""Decoders, from states [rows, state] to preprocessed observations [rows, *shape]."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.encoders import Shape
from worldsweep.agents.common.mlp import Activation, Mlp


class Decoder(nn.Module):
    def error(self, states: Tensor, targets: Tensor) -> Tensor:
        """The reconstruction loss, summed over all rows: a Gaussian's log likelihood, up to a factor."""
        return (self(states) - targets).square().sum()


class MlpDecoder(Decoder):
    def __init__(self, state: int, shape: Shape, hidden: int, activation: Activation) -> None:
        super().__init__()
        self.shape, self.layers = shape, Mlp(state, hidden, math.prod(shape), activation=activation)

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states).unflatten(1, self.shape)


class ConvolutionDecoder(Decoder):
    """Transposed convolutions of stride 2, from a single pixel (Ha and Schmidhuber 2018)."""

    def __init__(
        self, state: int, shape: Shape, channels: list[int], kernels: list[int], activation: Activation
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Linear(state, channels[0]), nn.Unflatten(1, (-1, 1, 1))]
        side = 1
        for (before, after), kernel in zip(pairwise([*channels, shape[0]]), kernels, strict=True):
            layers += [nn.ConvTranspose2d(before, after, kernel, stride=2), activation(inplace=True)]
            side = 2 * (side - 1) + kernel
        if side != shape[-1]:
            raise ValueError(
                f"its decoder_kernels draw frames of {side} pixels, and env.resolution is {shape[-1]}; "
                "recipe=paper takes 32 or 64, and recipe=tuned any"
            )
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states)


class PatchDecoder(Decoder):
    """Each patch of the frame is a weighted sum of `count` learned patches."""

    def __init__(
        self, state: int, shape: Shape, hidden: int, count: int, patch: int, activation: Activation
    ) -> None:
        super().__init__()
        self.side, self.patch, grid = shape[-1], patch, math.ceil(shape[-1] / patch)
        self.weights = nn.Sequential(
            *Mlp(state, hidden, count * grid**2, activation=activation), nn.Unflatten(1, (count, grid, grid))
        )
        self.patches = nn.Parameter(torch.randn(count, shape[0], patch, patch) / (4 * patch))

    def forward(self, states: Tensor) -> Tensor:
        pixels = functional.conv_transpose2d(self.weights(states), self.patches, stride=self.patch)
        return pixels[..., : self.side, : self.side]


class MixedDecoder(Decoder):
    """For a frame of `shape` and a vector in one row. The vector's error counts `emphasis` times."""

    def __init__(self, frames: Decoder, vectors: Decoder, shape: Shape, emphasis: float) -> None:
        super().__init__()
        self.frames, self.vectors, self.shape, self.emphasis = frames, vectors, shape, emphasis

    def forward(self, states: Tensor) -> Tensor:
        return torch.cat([self.frames(states).flatten(1), self.vectors(states)], 1)

    def error(self, states: Tensor, targets: Tensor) -> Tensor:
        pixels, vectors = targets.tensor_split([math.prod(self.shape)], 1)
        of_frames = self.frames.error(states, pixels.unflatten(1, self.shape))
        return of_frames + self.emphasis * self.vectors.error(states, vectors)
