"""From frames to embeddings, and from states back to frames."""

import math
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.planet.settings import VisionSettings

Shape = tuple[int, ...]


def dither(frames: Tensor, settings: VisionSettings) -> Tensor | None:
    """A random byte for each of `frames`, if bits are to be dropped. Eight come from each draw."""
    if settings.bits == 8:
        return None
    words = torch.empty(math.ceil(frames.numel() / 8), dtype=torch.long, device=frames.device)
    return words.random_(-(2**63), None).view(torch.uint8)[: frames.numel()].view(frames.shape)


def to_pixels(frames: Tensor, settings: VisionSettings, noise: Tensor | None = None) -> Tensor:
    """uint8 frames as floats, `zero_level` at 0. Dropped bits become `dither`'s noise, or else their mean."""
    if settings.bits == 8:
        return frames.float().mul_(1 / 255).sub_(settings.zero_level)
    pixels, step = (frames >> (8 - settings.bits)).float().mul_(2.0**-settings.bits), 2.0**-settings.bits
    if noise is None:
        return pixels.add_(step / 2 - settings.zero_level)
    return pixels.add_(noise.float(), alpha=step / 256).add_(step / 512 - settings.zero_level)


def to_frames(pixels: Tensor, settings: VisionSettings) -> Tensor:
    return ((pixels.float() + settings.zero_level) * 255).round().clamp(0, 255).to(torch.uint8)


def in_patches(frames: Tensor, settings: VisionSettings) -> Tensor:
    """uint8 frames with each patch's numbers as channels, if the encoder and the decoder can take them so.

    A patch's line moves as one word, which is several times as fast as moving floats later.
    """
    side = settings.encoder_kernels[0]
    if (
        settings.kind != "patches"
        or [side] != settings.decoder_kernels
        or side != 8
        or frames.shape[-1] % side
    ):
        return frames
    lines = frames.contiguous().view(torch.int64).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3)
    return lines.contiguous().view(torch.uint8).flatten(3).permute(0, 3, 1, 2)


def _on_patches(pixels: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A convolution whose stride is its kernel, as one product of matrices. `pixels` may be `in_patches`."""
    if pixels.shape[1] == weight.shape[1]:
        side = weight.shape[-1]
        patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
    else:
        patches = pixels.permute(0, 2, 3, 1)
    return functional.linear(patches, weight.flatten(1), bias).permute(0, 3, 1, 2)


class PatchConvolution(nn.Conv2d):
    def forward(self, pixels: Tensor) -> Tensor:
        margin = int(self.padding[0])
        padded = functional.pad(pixels, [margin] * 4) if margin else pixels
        return _on_patches(padded, self.weight, self.bias).contiguous()  # as its gradient will be


class _DrawingError(torch.autograd.Function):
    """The squared error of a transposed convolution of stride 2 and even size.

    With three channels out, it is four times as fast as an ordinary one that draws four pixels at each place.
    """

    @staticmethod
    def forward(context: Any, planes: Tensor, weight: Tensor, bias: Tensor, wanted: Tensor) -> Tensor:
        half = weight.shape[-1] // 2
        phases = weight.reshape(*weight.shape[:2], half, 2, half, 2).flip(2, 4).permute(1, 3, 5, 0, 2, 4)
        drawn = functional.conv2d(planes, phases.flatten(0, 2), bias.repeat_interleave(4), padding=half - 1)
        misses = functional.pixel_shuffle(drawn, 2).float().sub_(wanted)
        context.save_for_backward(misses.to(planes.dtype), planes, weight)
        return misses.square().sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (misses, planes, weight), factor = context.saved_tensors, 2 * gradient
        options = [misses.shape[1]], [2, 2], [0, 0], [1, 1], True, [0, 0], 1, [True] * 3
        scaled = (factor * weight).to(planes.dtype)
        of_planes, of_weight, of_bias = torch.ops.aten.convolution_backward(misses, planes, scaled, *options)
        return of_planes, factor * of_weight.float(), factor * of_bias.float(), None


def build_encoder(
    settings: VisionSettings, shape: Shape, activation: type[nn.Module], *, fast: bool
) -> nn.Sequential:
    """From pixels [rows, *shape] to [rows, embedding]."""
    patches = settings.kind == "patches"
    convolution = PatchConvolution if patches and fast else nn.Conv2d
    layers: list[nn.Module] = []
    channels, size = shape[0], shape[-1]
    for width, kernel in zip(settings.encoder_channels, settings.encoder_kernels, strict=True):
        stride, padding = (kernel, math.ceil(-size % kernel / 2)) if patches else (2, 0)
        layers += [convolution(channels, width, kernel, stride, padding), activation(inplace=not patches)]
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

    def squared_error(self, states: Tensor, pixels: list[Tensor]) -> Tensor:
        """Summed over all. The rows of `pixels` come in pieces."""
        pieces = zip(states.split(list(map(len, pixels))), pixels, strict=True)
        return torch.stack([self._error(*piece) for piece in pieces]).sum()

    def _error(self, states: Tensor, pixels: Tensor) -> Tensor:
        return (self(states) - pixels).square().sum()


class ConvolutionDecoder(Decoder):
    def __init__(
        self, settings: VisionSettings, state: int, shape: Shape, activation: type[nn.Module], *, fast: bool
    ) -> None:
        super().__init__()
        self.fast = fast and len(settings.decoder_kernels) > 1 and settings.decoder_kernels[-1] % 2 == 0
        widths = [*settings.decoder_channels, shape[0]]
        layers: list[nn.Module] = [nn.Linear(state, widths[0]), nn.Unflatten(1, (-1, 1, 1))]
        size = 1
        for (before, after), kernel in zip(pairwise(widths), settings.decoder_kernels, strict=True):
            layers += [nn.ConvTranspose2d(before, after, kernel, stride=2), activation(inplace=True)]
            size = 2 * (size - 1) + kernel
        if size != shape[-1]:
            raise ValueError(
                f"its decoder_kernels draw frames of {size} pixels, and env.resolution is {shape[-1]}; "
                "recipe=paper takes 32 or 64, and recipe=tuned any"
            )
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states)

    def squared_error(self, states: Tensor, pixels: list[Tensor]) -> Tensor:
        if not self.fast:
            return super().squared_error(states, pixels)
        # The dense layer and the first convolution are one linear map, which takes a quarter of their work.
        dense, first, activation, last = (cast(Any, self.layers[place]) for place in (0, 2, 3, -1))
        spread, side = first.weight.permute(0, 2, 3, 1).flatten(1), first.kernel_size[0]
        planes = torch.addmm(
            dense.bias @ spread + first.bias.repeat(side**2), states, dense.weight.T @ spread
        )
        planes = activation(planes).view(len(states), side, side, -1).permute(0, 3, 1, 2)
        errors = []
        for piece, wanted in zip(planes.split(list(map(len, pixels))), pixels, strict=True):
            for layer in cast(
                Any, self.layers[4:-1:2]
            ):  # with its bias, oneDNN takes up to four times as long
                piece = functional.conv_transpose2d(piece, layer.weight, stride=2)
                piece = activation(piece.add_(layer.bias.to(piece.dtype)[:, None, None]))
            errors.append(_DrawingError.apply(piece, last.weight, last.bias, wanted))
        return torch.stack(errors).sum()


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

    def _error(self, states: Tensor, pixels: Tensor) -> Tensor:
        if not self.fast or self.size % self.patch:
            return super()._error(states, pixels)
        # |Pw - x|² = wᵀ(PᵀP)w - 2 wᵀ(Pᵀx) + |x|², in which no frame is ever drawn. The terms nearly
        # cancel, so they need float32.
        weights = self.weights(states).float()
        with torch.autocast(pixels.device.type, enabled=False):
            flat = self.patches.flatten(1)
            drawn = ((flat @ flat.T) @ weights.flatten(2)).view_as(weights)
            seen = _on_patches(pixels, self.patches)
            numbers = pixels.as_strided([pixels.numel()], [1])  # in whichever order they lie
            return (weights * (drawn - 2 * seen)).sum() + numbers @ numbers


def build_decoder(
    settings: VisionSettings, state: int, shape: Shape, activation: type[nn.Module], *, fast: bool
) -> Decoder:
    kind = PatchDecoder if settings.kind == "patches" else ConvolutionDecoder
    return kind(settings, state, shape, activation, fast=fast)
