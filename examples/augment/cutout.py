"""Hide a square of each sequence of frames. The model must still draw them whole."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.augment.base import Augmentation, Augmented
from worldsweep.envs.base import EnvSpec


class CutoutSettings(BaseModel):
    share: float = Field(gt=0, lt=1)


class Cutout(Augmentation):
    Settings = CutoutSettings

    def __init__(self, settings: CutoutSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        if spec.sight != "frames":
            raise ValueError("it needs frames")
        self.side = round(settings.share * spec.observation_shape[-1])

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        _, batch, _, _, size = observations.shape
        inputs = observations.clone()
        for row, (top, left) in enumerate(torch.randint(size - self.side + 1, (batch, 2)).tolist()):
            inputs[:, row, :, top : top + self.side, left : left + self.side] = 255
        return Augmented(inputs, targets=observations, actions=actions)
