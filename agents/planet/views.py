"""The same episodes under several fixed augmentations, side by side."""

import torch
from torch import Tensor

from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Actions, Choices, Symmetry


class Views:
    """Rows become views × rows, the plain view first. A belief has no mirror image but that of its frames."""

    def __init__(self, augmentation: Augmentation, space: Actions | Choices, averaged: bool) -> None:
        self.space = space
        self.all = augmentation.views()[: None if averaged else 1]
        if averaged and len(self.all) == 1:
            raise ValueError(
                "agent.value.averaged and planner.averaged need an augmentation to average over; "
                "valid choices: augment=mirror, translate, mirror_translate, shift"
            )

    def __len__(self) -> int:
        return len(self.all)

    def inputs(self, frames: Tensor) -> Tensor:
        """Of [time, rows, ...]."""
        return torch.cat([view.observation(frames) for view in self.all], 1)

    def actions(self, actions: Tensor) -> Tensor:
        """Of [..., rows, action]."""
        return torch.cat([self._mapped(view, actions) for view in self.all], -2)

    def _mapped(self, view: Symmetry, vectors: Tensor) -> Tensor:
        if isinstance(self.space, Actions):
            return view.action(vectors)
        return vectors @ self.space.to_vectors(
            view.action(torch.arange(self.space.count, device=vectors.device))
        )

    def mean(self, values: Tensor, *, averaged: bool = True) -> Tensor:
        """From [..., views × rows] to [..., rows]: equation 28, or else the plain view's."""
        return values.unflatten(-1, (len(self), -1))[..., : None if averaged else 1, :].mean(-2)
