"""From frames to embeddings, and from states back to frames."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.planet.settings import VisionSettings

Shape = tuple[int, ...]


def to_pixels(frames: Tensor, settings: VisionSettings, *, dequantise: bool) -> Tensor:
    """uint8 frames as floats, `zero_level` at 0. Dropped bits become noise, or else their mean."""
    if settings.bits == 8:
        return frames.float().mul_(1 / 255).sub_(settings.zero_level)
    pixels = (frames >> (8 - settings.bits)).float()
    pixels += torch.rand_like(pixels) if dequantise else 0.5
    return pixels.mul_(2.0**-settings.bits).sub_(settings.zero_level)


def to_frames(pixels: Tensor, settings: VisionSettings) -> Tensor:
    return ((pixels.float() + settings.zero_level) * 255).round().clamp(0, 255).to(torch.uint8)


def build_encoder(settings: VisionSettings, shape: Shape, activation: type[nn.Module]) -> nn.Sequential:
    """From pixels [rows, *shape] to [rows, embedding]."""
    patches = settings.kind == "patches"
    layers: list[nn.Module] = []
    channels, size = shape[0], shape[-1]
    for width, kernel in zip(settings.encoder_channels, settings.encoder_kernels, strict=True):
        stride, padding = (kernel, math.ceil(-size % kernel / 2)) if patches else (2, 0)
        layers += [nn.Conv2d(channels, width, kernel, stride, padding), activation()]
        channels, size = width, (size + 2 * padding - kernel) // stride + 1
        if size < 1:
            raise ValueError(f"frames of {shape[-1]} pixels are too small for its encoder_kernels")
    layers.append(nn.Flatten())
    if patches or channels * size**2 != settings.embedding:
        layers.append(nn.Linear(channels * size**2, settings.embedding))
    if patches:
        layers.append(nn.LayerNorm(settings.embedding))
    return nn.Sequential(*layers)


class Decoder(nn.Module):
    """From states [rows, state] to pixels [rows, *shape]."""

    def squared_error(self, states: Tensor, pixels: Tensor) -> Tensor:
        """Summed over each frame, and averaged over the rows."""
        return (self(states) - pixels).square().sum() / len(pixels)


class ConvolutionDecoder(Decoder):
    def __init__(
        self, settings: VisionSettings, state: int, shape: Shape, activation: type[nn.Module]
    ) -> None:
        super().__init__()
        widths = [*settings.decoder_channels, shape[0]]
        layers: list[nn.Module] = [nn.Linear(state, widths[0]), nn.Unflatten(1, (-1, 1, 1))]
        size = 1
        for (before, after), kernel in zip(pairwise(widths), settings.decoder_kernels, strict=True):
            layers += [nn.ConvTranspose2d(before, after, kernel, stride=2), activation()]
            size = 2 * (size - 1) + kernel
        if size != shape[-1]:
            raise ValueError(
                f"its decoder_kernels draw frames of {size} pixels, and env.resolution is {shape[-1]}; "
                "recipe=paper takes 32 or 64, and recipe=tuned any"
            )
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states)


class PatchDecoder(Decoder):
    """Each patch of the frame is a weighted sum of a few learned patches."""

    def __init__(
        self, settings: VisionSettings, state: int, shape: Shape, activation: type[nn.Module], *, fast: bool
    ) -> None:
        super().__init__()
        (count,), (self.patch,) = settings.decoder_channels, settings.decoder_kernels
        self.size, self.fast = shape[-1], fast
        grid = math.ceil(self.size / self.patch)
        self.weights = nn.Sequential(
            nn.Linear(state, settings.embedding),
            activation(),
            nn.Linear(settings.embedding, count * grid**2),
            nn.Unflatten(1, (count, grid, grid)),
        )
        self.patches = nn.Parameter(torch.randn(count, shape[0], self.patch, self.patch) / (4 * self.patch))

    def forward(self, states: Tensor) -> Tensor:
        pixels = functional.conv_transpose2d(self.weights(states), self.patches, stride=self.patch)
        return pixels[..., : self.size, : self.size]

    def squared_error(self, states: Tensor, pixels: Tensor) -> Tensor:
        if not self.fast or self.size % self.patch:
            return super().squared_error(states, pixels)
        # |Pw - x|² = wᵀ(PᵀP)w - 2 wᵀ(Pᵀx) + |x|², in which no frame is ever drawn. The terms nearly
        # cancel, so they need float32.
        weights = self.weights(states).float()
        with torch.autocast(pixels.device.type, enabled=False):
            flat = self.patches.flatten(1)
            drawn = ((flat @ flat.T) @ weights.flatten(2)).view_as(weights)
            seen = functional.conv2d(pixels, self.patches, stride=self.patch)
            error = (weights * (drawn - 2 * seen)).sum() + pixels.flatten() @ pixels.flatten()
        return error / len(pixels)


def build_decoder(
    settings: VisionSettings, state: int, shape: Shape, activation: type[nn.Module], *, fast: bool
) -> Decoder:
    if settings.kind == "patches":
        return PatchDecoder(settings, state, shape, activation, fast=fast)
    return ConvolutionDecoder(settings, state, shape, activation)
