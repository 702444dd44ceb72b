"""Pixel Pendulum as an ordinary Gymnasium environment, `worldsweep/PixelPendulum-v0`."""

from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray

from worldsweep.envs.base import Actions
from worldsweep.envs.pendulum import Pendulum, PendulumSettings

Frame = NDArray[np.uint8]


class PixelPendulumEnv(gymnasium.Env[Frame, NDArray[np.float32]]):
    """The same seed gives the same start as in Pendulum-v1. Frames are [height, width, 3]."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, resolution: int = 64, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.pendulum = Pendulum(PendulumSettings(resolution=resolution), 1, (0, 0), torch.device("cpu"))
        actions = self.pendulum.spec.actions
        assert isinstance(actions, Actions)
        self.action_space = gymnasium.spaces.Box(actions.low, actions.high, (actions.size,), np.float32)
        self.observation_space = gymnasium.spaces.Box(0, 255, (resolution, resolution, 3), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Frame, dict[str, Any]]:
        super().reset(seed=seed)
        self.pendulum.state = self.pendulum.draw_start(self.np_random)[None]
        return self._frame(), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        # Truncation is left to Gymnasium's TimeLimit, so that `max_episode_steps` works as usual.
        torque = torch.tensor(action, dtype=torch.float32).view(1, 1)
        self.pendulum.state, reward, _ = self.pendulum.transition(self.pendulum.state, torque)
        return self._frame(), reward.item(), False, False, {}

    def render(self) -> Any:
        return self._frame() if self.render_mode == "rgb_array" else None

    def _frame(self) -> Frame:
        return self.pendulum.observe()[0].permute(1, 2, 0).contiguous().numpy()
