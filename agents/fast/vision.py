"""Stand-ins for the encoders and decoders of frames, which give the same numbers with less work."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.decoders import ConvolutionDecoder, PatchDecoder
from worldsweep.agents.common.encoders import ConvolutionEncoder, PatchEncoder
from worldsweep.agents.common.preprocessing import Preprocessing

CACHED_PIXELS = 1_000_000  # numbers whose activations stay in a CPU's cache
WORD = 8  # bytes


def _chunks(pixels: Tensor) -> tuple[Tensor, ...]:
    return pixels.split(max(1, CACHED_PIXELS // pixels[0].numel())) if pixels.is_cpu else (pixels,)


class PatchPreprocessing(Preprocessing):
    """Makes the numbers of each 8×8 patch its channels, for an encoder and a decoder that can take them so.

    A patch's line moves as one word, which is several times as fast as moving floats later.
    """

    def to_pixels(self, frames: Tensor, noise: Tensor | None = None) -> Tensor:
        side, is_white_zero = frames.shape[-1], (self.bits, self.zero_level) == (8, 1)
        if side != self.spec.observation_shape[-1] and side % 2 == 0 and is_white_zero:
            frames = functional.pad(frames, [-side % WORD // 2] * 4, value=255)  # as the encoder would
        if noise is None and frames.shape[-1] % WORD == 0:
            lines = frames.contiguous().view(torch.int64).unflatten(2, (-1, WORD)).permute(0, 2, 4, 1, 3)
            frames = lines.contiguous().view(torch.uint8).flatten(3).permute(0, 3, 1, 2)
        return super().to_pixels(frames, noise)


class ChannelsLastPreprocessing(Preprocessing):
    def to_pixels(self, frames: Tensor, noise: Tensor | None = None) -> Tensor:
        return super().to_pixels(frames, noise).contiguous(memory_format=torch.channels_last)


def _on_patches(pixels: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A convolution whose stride is its kernel, as one product of matrices."""
    if pixels.shape[1] == weight.shape[1]:
        side = weight.shape[-1]
        patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
    else:  # they come from PatchPreprocessing
        patches = pixels.permute(0, 2, 3, 1)
    return functional.linear(patches, weight.flatten(1), bias).permute(0, 3, 1, 2)


class FastPatchEncoder(PatchEncoder):
    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([*map(self._encode, _chunks(pixels))])

    def _encode(self, features: Tensor) -> Tensor:
        for layer in self:
            if isinstance(layer, nn.Conv2d):
                if (margin := int(layer.padding[0])) and features.shape[1] == layer.in_channels:
                    features = functional.pad(features, [margin] * 4)
                # Contiguous, as its gradient will be.
                features = _on_patches(features, layer.weight, layer.bias).contiguous()
            else:
                features = layer(features)
        return features


class FastConvolutionEncoder(ConvolutionEncoder):
    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([*map(super().forward, _chunks(pixels))])


class FastPatchDecoder(PatchDecoder):
    def error(self, states: Tensor, targets: Tensor) -> Tensor:
        if self.side % self.patch:
            return super().error(states, targets)
        chunks = _chunks(targets)
        return torch.stack([*map(self._error, states.split([*map(len, chunks)]), chunks)]).sum()

    def _error(self, states: Tensor, targets: Tensor) -> Tensor:
        """|Pw - x|² = wᵀ(PᵀP)w - 2 wᵀ(Pᵀx) + |x|², in which no frame is ever drawn."""
        weights = self.weights(states).float()
        with torch.autocast(targets.device.type, enabled=False):  # the terms nearly cancel
            flat = self.patches.flatten(1)
            drawn = ((flat @ flat.T) @ weights.flatten(2)).view_as(weights)
            seen = _on_patches(targets, self.patches)
            numbers = targets.as_strided([targets.numel()], [1])  # in whichever order they lie
            return (weights * (drawn - 2 * seen)).sum() + numbers @ numbers


class _DrawingError(torch.autograd.Function):
    """The squared error of a transposed convolution of stride 2 and even size.

    With three channels out, it is four times as fast as an ordinary one that draws four pixels at each place.
    """

    @staticmethod
    def forward(context: Any, planes: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        half = weight.shape[-1] // 2
        phases = weight.reshape(*weight.shape[:2], half, 2, half, 2).flip(2, 4).permute(1, 3, 5, 0, 2, 4)
        drawn = functional.conv2d(planes, phases.flatten(0, 2), bias.repeat_interleave(4), padding=half - 1)
        misses = functional.pixel_shuffle(drawn, 2).float().sub_(targets)
        context.save_for_backward(misses.to(planes.dtype), planes, weight)
        return misses.square().sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (misses, planes, weight), factor = context.saved_tensors, 2 * gradient
        options = [misses.shape[1]], [2, 2], [0, 0], [1, 1], True, [0, 0], 1, [True] * 3
        scaled = (factor * weight).to(planes.dtype)
        of_planes, of_weight, of_bias = torch.ops.aten.convolution_backward(misses, planes, scaled, *options)
        return of_planes, factor * of_weight.float(), factor * of_bias.float(), None


class FastConvolutionDecoder(ConvolutionDecoder):
    def error(self, states: Tensor, targets: Tensor) -> Tensor:
        dense, _, *layers = cast(Any, self.layers)
        if len(layers) == 1 or layers[-1].kernel_size[0] % 2:
            return super().error(states, targets)
        first, activation, *middle, last = layers
        # The dense layer and the first convolution are one linear map, which takes a quarter of their work.
        spread, side = first.weight.permute(0, 2, 3, 1).flatten(1), first.kernel_size[0]
        planes = torch.addmm(
            dense.bias @ spread + first.bias.repeat(side**2), states, dense.weight.T @ spread
        )
        planes = activation(planes).view(len(states), side, side, -1).permute(0, 3, 1, 2)
        errors, chunks = [], _chunks(targets)
        for features, chunk in zip(planes.split([*map(len, chunks)]), chunks, strict=True):
            for layer in middle[::2]:  # with its bias, oneDNN takes up to four times as long
                features = functional.conv_transpose2d(features, layer.weight, stride=2)
                features = activation(features.add_(layer.bias.to(features.dtype)[:, None, None]))
            errors.append(_DrawingError.apply(features, last.weight, last.bias, chunk))
        return torch.stack(errors).sum()


STAND_INS: dict[type, type] = {
    PatchEncoder: FastPatchEncoder,
    ConvolutionEncoder: FastConvolutionEncoder,
    PatchDecoder: FastPatchDecoder,
    ConvolutionDecoder: FastConvolutionDecoder,
}
