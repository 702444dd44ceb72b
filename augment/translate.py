"""Put each sequence of frames somewhere on a larger black canvas."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from worldsweep.augment.base import Augmentation, Augmented
from worldsweep.augment.mirror import Mirror, MirrorSettings
from worldsweep.envs.base import EnvSpec, Symmetry


class Translate(Augmentation):
    """The model sees the canvas and reconstructs the plain frame. For acting, the frame is centred."""

    def __init__(self, settings: Any, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        if not spec.translatable:
            raise ValueError("this environment's observations cannot be translated")
        channels, height, width = spec.observation_shape
        self.margin = width * 7 // 64  # on each side: 64 becomes 78, and 32 becomes 38
        self.input_shape = (channels, height + 2 * self.margin, width + 2 * self.margin)

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        time, batch, _, height, width = observations.shape
        device = observations.device
        top, left = torch.randint(2 * self.margin + 1, (2, batch), device=device)
        canvas = observations.new_zeros(time, batch, *self.input_shape)
        # [batch, top, left, time, channels, height, width]: a view of every place that a frame can go.
        places = canvas.unfold(3, height, 1).unfold(4, width, 1).permute(1, 3, 4, 0, 2, 5, 6)
        if observations.is_cpu:  # where indexing by tensors moves one byte at a time
            for row, corner in enumerate(zip(top.tolist(), left.tolist(), strict=True)):
                places[row, *corner] = observations[:, row]
        else:
            places[torch.arange(batch, device=device), top, left] = observations.transpose(0, 1)
        return Augmented(canvas, observations, actions)

    def for_acting(self, observations: Tensor) -> Tensor:
        return functional.pad(observations, [self.margin] * 4)

    def views(self) -> list[Symmetry]:
        """The centre, and halfway to two opposite corners."""
        near, far = self.margin // 2, 2 * self.margin - self.margin // 2
        corners = [partial(functional.pad, pad=sides * 2) for sides in ([near, far], [far, near])]
        return [*super().views(), *(Symmetry(corner, torch.clone) for corner in corners)]


class MirrorTranslate(Translate):
    Settings = MirrorSettings

    def __init__(self, settings: MirrorSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        self.mirror = Mirror(settings, spec)

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        mirrored = self.mirror(observations, actions)
        return super().__call__(mirrored.targets, mirrored.actions)

    def views(self) -> list[Symmetry]:
        return [_placed(view, place) for place in super().views() for view in self.mirror.views()]


def _placed(view: Symmetry, place: Symmetry) -> Symmetry:
    return Symmetry(lambda frames: place.observation(view.observation(frames)), view.action)
