"""The augmentation that changes nothing, which the others extend."""

from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor

from worldsweep.envs.base import EnvSpec, NoSettings, Symmetry


class Augmented(NamedTuple):
    """Sequences, [time, batch, ...]. A model sees `inputs` and reconstructs `targets`."""

    inputs: Tensor
    targets: Tensor
    actions: Tensor


class Augmentation:
    """Draws once for each sequence, and holds that draw for all its steps.

    The constructor raises ValueError if the environment lacks the symmetry that it needs.
    """

    Settings: ClassVar[type[BaseModel]] = NoSettings
    independent: ClassVar[bool] = False  # whether a sequence would bear another draw for each observation

    def __init__(self, settings: Any, spec: EnvSpec) -> None:
        self.input_shape = spec.observation_shape

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        return Augmented(observations, observations, actions)

    def for_acting(self, observations: Tensor) -> Tensor:
        """Observations [..., *observation_shape] as inputs, with nothing left to chance."""
        return observations

    def views(self) -> list[Symmetry]:
        """Fixed draws to average over, as maps to inputs. The first is `for_acting`."""
        return [Symmetry(self.for_acting, torch.clone)]
