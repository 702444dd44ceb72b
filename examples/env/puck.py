"""Bring a sliding puck to the middle of a table, and do not let it fall off."""

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.envs.base import Actions, Environment, EnvSpec, Symmetry


class PuckSettings(BaseModel):
    friction: float = Field(ge=0, le=1)


class Puck(Environment):
    """The state is [rows, 4]: the place, and the velocity."""

    Settings = PuckSettings

    def __init__(
        self, settings: PuckSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        super().__init__(settings, rows, stream, device)
        half_turn = Symmetry(observation=torch.neg, action=torch.neg)
        self.spec = EnvSpec((4,), Actions(size=2, low=-1.0, high=1.0), horizon=50, mirrors=(half_turn,))

    def draw_start(self, random: np.random.Generator) -> Tensor:
        return torch.tensor([*random.uniform(-0.9, 0.9, 2), 0, 0], dtype=torch.float32)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        velocity = (1 - self.settings.friction) * state[:, 2:] + 0.02 * action
        place = state[:, :2] + velocity
        reward = (1 - place.norm(dim=1)).clamp(min=0)
        return torch.cat([place, velocity], 1), reward, place.abs().amax(1) > 1

    def observe(self) -> Tensor:
        return self.state
