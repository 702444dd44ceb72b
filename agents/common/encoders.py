"""Encoders, from preprocessed observations [rows, *shape] to embeddings [rows, embedding]."""

import math

from torch import Tensor, nn

from worldsweep.agents.common.mlp import Activation

Shape = tuple[int, ...]
PLANE_CHANNELS = 16


class ConvolutionEncoder(nn.Sequential):
    """Convolutions of stride 2 (Ha and Schmidhuber 2018)."""

    def __init__(
        self, shape: Shape, embedding: int, channels: list[int], kernels: list[int], activation: Activation
    ) -> None:
        layers: list[nn.Module] = []
        before, side = shape[0], shape[-1]
        for after, kernel in zip(channels, kernels, strict=True):
            layers += [nn.Conv2d(before, after, kernel, stride=2), activation(inplace=True)]
            before, side = after, (side - kernel) // 2 + 1
            if side < 1:
                raise ValueError(f"frames of {shape[-1]} pixels are too small for its encoder_kernels")
        super().__init__(*layers, nn.Flatten())
        if before * side**2 != embedding:
            self.append(nn.Linear(before * side**2, embedding))


class PatchEncoder(nn.Sequential):
    """Convolutions whose kernels do not overlap, and a normalised linear layer."""

    def __init__(
        self, shape: Shape, embedding: int, channels: list[int], kernels: list[int], activation: Activation
    ) -> None:
        layers: list[nn.Module] = []
        before, side = shape[0], shape[-1]
        for after, kernel in zip(channels, kernels, strict=True):
            padding = math.ceil(-side % kernel / 2)
            layers += [nn.Conv2d(before, after, kernel, kernel, padding), activation()]
            before, side = after, (side + 2 * padding) // kernel
        super().__init__(
            *layers, nn.Flatten(), nn.Linear(before * side**2, embedding), nn.LayerNorm(embedding)
        )


class PlanesEncoder(nn.Sequential):
    """For planes of ones and zeros, [planes, width, height]."""

    def __init__(self, shape: Shape, embedding: int, activation: Activation) -> None:
        super().__init__(
            nn.Conv2d(shape[0], PLANE_CHANNELS, 3, padding=1),
            activation(),
            nn.Flatten(),
            nn.Linear(PLANE_CHANNELS * math.prod(shape[1:]), embedding),
            nn.LayerNorm(embedding),
        )


class MixedEncoder(nn.Module):
    """For a frame of `shape` and a vector in one row. Their embeddings are added."""

    def __init__(self, frames: nn.Module, vectors: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.frames, self.vectors, self.shape = frames, vectors, shape

    def forward(self, rows: Tensor) -> Tensor:
        pixels, vectors = rows.tensor_split([math.prod(self.shape)], 1)
        return self.frames(pixels.unflatten(1, self.shape)) + self.vectors(vectors)
