"""Mirror whole sequences, actions included."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.augment.base import Augmentation, Augmented
from worldsweep.envs.base import EnvSpec, Symmetry


class MirrorSettings(BaseModel, frozen=True):
    probability: float = Field(ge=0, le=1)


class Mirror(Augmentation):
    """Applies each mirror that the environment declares, independently, with some probability."""

    Settings = MirrorSettings

    def __init__(self, settings: MirrorSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        if not spec.mirrors:
            raise ValueError("this environment has no mirror symmetry")
        self.probability, self.mirrors = settings.probability, spec.mirrors

    def __call__(self, observations: Tensor, actions: Tensor) -> Augmented:
        for mirror in self.mirrors:
            chosen = torch.rand(observations.shape[1], device=observations.device) < self.probability
            observations = _choose(chosen, mirror.observation(observations), observations)
            actions = _choose(chosen, mirror.action(actions), actions)
        return Augmented(observations, observations, actions)

    def views(self) -> list[Symmetry]:
        return [*super().views(), *self.mirrors]


def _choose(chosen: Tensor, mirrored: Tensor, plain: Tensor) -> Tensor:
    """The `chosen` [batch] sequences of `mirrored` [time, batch, ...], and the others of `plain`."""
    weight = chosen.view(-1, *[1] * (plain.ndim - 2)).to(plain.dtype)
    # torch.where is not vectorised for bytes on a CPU, and takes several times as long as this.
    return (mirrored * weight).add_(plain * (1 - weight))
