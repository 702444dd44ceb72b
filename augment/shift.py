"""DrQ's shift (Kostrikov et al. 2021): pad each frame by repeating its edge, and crop it back anywhere."""

from functools import partial

import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn import functional

from worldsweep.augment.base import Augmentation, Augmented
from worldsweep.envs.base import EnvSpec, Symmetry


class ShiftSettings(BaseModel, frozen=True):
    pad: int = Field(default=3, ge=1, le=128)


class Shift(Augmentation):
    """A sequence keeps one offset, so its motion stays what it was. A decoder draws the plain frames."""

    Settings = ShiftSettings
    independent = True

    def __init__(self, settings: ShiftSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        if not spec.translatable:
            raise ValueError("this environment's observations cannot be shifted")
        if 2 * settings.pad >= (side := spec.observation_shape[-1]):
            raise ValueError(f"augment.pad must be less than half of the frames' {side} pixels")
        self.pad = settings.pad

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        batch, device = observations.shape[1], observations.device
        top, left = torch.randint(2 * self.pad + 1, (2, batch), device=device)
        crops = self._crops(observations).permute(1, 3, 4, 0, 2, 5, 6)
        shifted = crops[torch.arange(batch, device=device), top, left].transpose(0, 1)
        return Augmented(shifted.contiguous(), observations, actions)

    def views(self) -> list[Symmetry]:
        """The plain frame, and halfway to two opposite corners."""
        offsets = self.pad // 2, 2 * self.pad - self.pad // 2
        return [*super().views(), *(Symmetry(partial(self._at, each), torch.clone) for each in offsets)]

    def _at(self, offset: int, frames: Tensor) -> Tensor:
        return self._crops(frames)[..., offset, offset, :, :]

    def _crops(self, frames: Tensor) -> Tensor:
        """[..., channels, top, left, height, width]: a view of every crop."""
        height, width = frames.shape[-2:]
        padded = functional.pad(frames.flatten(0, -4), [self.pad] * 4, "replicate").unflatten(
            0, frames.shape[:-3]
        )
        return padded.unfold(-2, height, 1).unfold(-2, width, 1)
