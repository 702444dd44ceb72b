"""From observations as they are stored to the floats that an encoder reads and a decoder reconstructs."""

import math

import torch
from torch import Tensor, nn

from worldsweep.agents.base import to_device
from worldsweep.envs.base import EnvSpec

MIN_STD, CLIP = 1e-2, 10.0


class RunningNormaliser(nn.Module):
    """Gives each number in standard deviations from its mean, over all the experience so far."""

    moments: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, size, dtype=torch.float64))  # sums of x⁰, x¹ and x²

    def update(self, vectors: Tensor) -> None:
        vectors = to_device(vectors, self.moments.device).double()
        self.moments += torch.stack([torch.ones_like(vectors), vectors, vectors.square()]).sum(1)

    def forward(self, vectors: Tensor) -> Tensor:
        mean, std = self._statistics()
        return ((vectors - mean) / std).float().clamp(-CLIP, CLIP)

    def invert(self, normalised: Tensor) -> Tensor:
        mean, std = self._statistics()
        return (normalised * std + mean).float()

    def _statistics(self) -> tuple[Tensor, Tensor]:
        mean, square = self.moments[1:] / self.moments[0].clamp(min=1)
        return mean, (square - mean.square()).clamp(min=MIN_STD**2).sqrt()


class Preprocessing(nn.Module):
    """Frames keep `bits` of each colour, and the brightness `zero_level` becomes 0. Vectors are normalised.

    Grids get their channels first. A frame with a vector becomes one row, the pixels and then the vector.
    """

    def __init__(self, spec: EnvSpec, bits: int, zero_level: float) -> None:
        super().__init__()
        self.spec, self.bits, self.zero_level = spec, bits, zero_level
        size = spec.beside[1] if spec.beside else spec.observation_shape[0] * (spec.sight == "vectors")
        self.normaliser = RunningNormaliser(size) if size else None

    def update(self, observations: Tensor) -> None:
        if self.normaliser:
            self.normaliser.update(self.spec.split(observations)[1] if self.spec.beside else observations)

    def sample_noise(self, frames: Tensor) -> Tensor | None:
        """A random byte for each value of `frames`, to dequantise them with, if any bits are dropped."""
        if self.bits == 8 or self.spec.sight not in ("frames", "stacks"):
            return None
        words = torch.empty(math.ceil(frames.numel() / 8), dtype=torch.long, device=frames.device)
        return words.random_(-(2**63), None).view(torch.uint8)[: frames.numel()].view(frames.shape)

    def forward(self, observations: Tensor, noise: Tensor | None = None) -> Tensor:
        """From [time, rows, ...] to [time × rows, ...]."""
        observations = observations.flatten(0, 1)
        if self.normaliser and self.spec.beside:
            frames, vectors = self.spec.split(observations)
            return torch.cat([self.to_pixels(frames).flatten(1), self.normaliser(vectors)], 1)
        if self.normaliser:
            return self.normaliser(observations)
        if self.spec.cells:
            return observations.permute(0, 3, 1, 2).float()
        return self.to_pixels(observations, None if noise is None else noise.flatten(0, 1))

    def to_pixels(self, frames: Tensor, noise: Tensor | None = None) -> Tensor:
        """The dropped bits are replaced by `noise`, or else by their mean."""
        if self.bits == 8:
            return frames.float().mul_(1 / 255).sub_(self.zero_level)
        step = 2.0**-self.bits
        pixels = (frames >> (8 - self.bits)).float().mul_(step)
        if noise is None:
            return pixels.add_(step / 2 - self.zero_level)
        return pixels.add_(noise.float(), alpha=step / 256).add_(step / 512 - self.zero_level)

    def invert(self, decoded: Tensor) -> Tensor:
        """The observations [rows, ...] that a decoder's output stands for."""
        if self.normaliser and self.spec.beside:
            pixels, vectors = decoded.tensor_split([math.prod(self.spec.beside[0])], 1)
            vectors = self.normaliser.invert(vectors).contiguous().view(torch.uint8)
            return torch.cat([self._to_frames(pixels), vectors], 1)
        if self.normaliser:
            return self.normaliser.invert(decoded)
        return (decoded > 0.5).byte().permute(0, 2, 3, 1) if self.spec.cells else self._to_frames(decoded)

    def _to_frames(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() + self.zero_level) * 255).round().clamp(0, 255).byte()
