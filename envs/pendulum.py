"""Gymnasium's Pendulum-v1, batched, and seen only as pixels."""

import math
from functools import lru_cache

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.envs.base import Actions, Environment, EnvSpec, Symmetry

GRAVITY, MAX_SPEED, MAX_TORQUE, TIME_STEP, HORIZON = 10.0, 8.0, 2.0, 0.05, 200

# The stock picture, in rod lengths. Its radii are whole pixels of a 500-pixel screen, plus an outline.
HALF_VIEW, ROD_RADIUS, AXLE_RADIUS = 2.2, 0.103, 0.049
ROD_COLOUR = (204.0, 77.0, 77.0)


class PendulumSettings(BaseModel, frozen=True):
    resolution: int = Field(ge=16, le=256)


class Pendulum(Environment):
    """The state is [rows, 2]: the angle from upright, and its speed. It is kept on the CPU."""

    Settings = PendulumSettings
    seconds_per_step = TIME_STEP

    def __init__(
        self, settings: PendulumSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        super().__init__(settings, rows, stream, torch.device("cpu"))
        self.spec = EnvSpec(
            observation_shape=(3, settings.resolution, settings.resolution),
            actions=Actions(size=1, low=-MAX_TORQUE, high=MAX_TORQUE),
            horizon=HORIZON,
            mirrors=(Symmetry(observation=lambda frames: frames.flip(-1), action=torch.neg),),
            translatable=True,
            terminates=False,
        )

    def draw_start(self, random: np.random.Generator) -> Tensor:
        limit = np.array([math.pi, 1.0])
        return torch.from_numpy(random.uniform(-limit, limit))

    @staticmethod
    def transition(state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Like Gymnasium's, the state is float64 and the torque float32. The motion is chaotic near
        # the top, so any other rounding would soon part from the original.
        angle, speed = state.unbind(-1)
        torque = action[..., 0].clamp(-MAX_TORQUE, MAX_TORQUE)
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = from_upright**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = speed + (1.5 * GRAVITY * angle.sin() + 3.0 * torque) * TIME_STEP
        speed = speed.clamp(-MAX_SPEED, MAX_SPEED)
        state = torch.stack([angle + speed * TIME_STEP, speed], dim=-1)
        return state, -cost, torch.zeros_like(cost, dtype=torch.bool)

    def observe(self) -> Tensor:
        return render(self.state[:, 0], self.settings.resolution)

    def picture(self, state: Tensor) -> Tensor:
        return render(state[:, 0], 128)


def render(angle: Tensor, resolution: int) -> Tensor:
    """Draw the rod at each `angle` [rows], with smooth edges: uint8 [rows, 3, resolution, resolution]."""
    window, x, y, blank, ink = _stencil(resolution, angle.device)
    sin, cos = angle.sin().float()[:, None, None], angle.cos().float()[:, None, None]
    along, across = y * cos - x * sin, x * cos + y * sin
    beyond = along - along.clamp(0, 1)
    distance = (beyond.square_() + across.square_()).sqrt_()
    rod = _coverage(distance, ROD_RADIUS, resolution)
    frames = torch.full((len(angle), 3, resolution, resolution), 255, dtype=torch.uint8, device=angle.device)
    frames[..., window, window] = (rod[:, None] * ink).add_(blank)
    return frames


def _coverage(distance: Tensor, radius: float, resolution: int) -> Tensor:
    """The share of a pixel that lies within `radius`, from the `distance` of its centre."""
    pixel = 2 * HALF_VIEW / resolution
    return (radius + pixel / 2 - distance).div_(pixel).clamp_(0, 1)


@lru_cache
def _stencil(resolution: int, device: torch.device) -> tuple[slice, Tensor, Tensor, Tensor, Tensor]:
    """The window that the rod can reach, its coordinates, its colours when bare, and what the rod adds."""
    margin = int(resolution * (1 - (1 + ROD_RADIUS) / HALF_VIEW) / 2) - 1
    window = slice(margin, resolution - margin)
    # Counted from the centre, so that opposite pixels have exactly opposite coordinates.
    centres = (torch.arange(resolution, device=device)[window] - (resolution - 1) / 2) * (
        2 * HALF_VIEW / resolution
    )
    x, y = centres[None, :], -centres[:, None]
    # Below a pixel's size the axle would darken more than its area.
    axle = _coverage((x**2 + y**2).sqrt(), AXLE_RADIUS, resolution)
    area = math.pi * (AXLE_RADIUS * resolution / (2 * HALF_VIEW)) ** 2
    visible = 1 - axle * (area / axle.sum().clamp(min=area))
    ink = (torch.tensor(ROD_COLOUR, device=device)[:, None, None] - 255) * visible
    return window, x, y, 255 * visible + 0.5, ink  # the half rounds to nearest
