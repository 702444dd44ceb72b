"""Lava worlds as MiniGrid environments. The worlds are the batched ones', and MiniGrid moves the agent."""

from typing import Any

import numpy as np
from gymnasium import spaces
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Key
from minigrid.minigrid_env import MiniGridEnv

from worldsweep.envs.lava.batched import LavaSettings
from worldsweep.envs.lava.generation import recoloured, slips
from worldsweep.envs.lava.rules import AGENT, EMPTY

Observation = dict[str, Any]


def _mission() -> str:
    return "avoid the lava, take the key if there is one, and get to the goal"


class LavaEnv(MiniGridEnv):
    """Takes the keywords of LavaSettings. The observation's `image` is the whole grid, [width, height, 3]."""

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.settings = LavaSettings.model_validate(settings, extra="forbid")
        width, height = self.settings.shape
        super().__init__(
            MissionSpace(_mission),
            width=width,
            height=height,
            max_steps=4 * width * height,
            render_mode=render_mode,
            highlight=False,
        )
        self.action_space = spaces.Discrete(len(self.settings.moves))
        assert isinstance(self.observation_space, spaces.Dict)
        self.observation_space["image"] = spaces.Box(0, 255, (width, height, 3), np.uint8)
        self.stream = (0, 0)  # this episode is the first of a batched environment with this stream

    def _gen_grid(self, width: int, height: int) -> None:
        self.stream = (0, int(self.np_random.integers(2**62)))
        cells = self.settings.worlds(self.stream, range(1))[0]
        x, y = np.argwhere(cells[..., 0] == AGENT)[0].tolist()
        self.agent_pos, self.agent_dir = (x, y), int(cells[x, y, 2])
        cells[x, y] = EMPTY, 0, 0
        self.grid = Grid.decode(cells)[0]

    def gen_obs(self) -> Observation:
        image = self.grid.encode()
        image[tuple(self.agent_pos)] = AGENT, 0, self.agent_dir
        if self.settings.distraction:
            image = recoloured(image[None], self.stream, np.array([0]), np.array([self.step_count]))[0]
        return {"image": image, "direction": self.agent_dir, "mission": self.mission}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"a lava world has no action {action}")
        turns, moves = self.settings.moves[action].tolist()
        if slips(self.stream, np.array([0]), np.array([self.step_count]), self.settings.slip)[0]:
            turns = moves = 0
        self.agent_dir = (self.agent_dir + turns) % 4
        x, y = self.front_pos.tolist()
        if not moves or not (0 <= x < self.width and 0 <= y < self.height):
            self.step_count += 1  # MiniGrid's own step needs a cell ahead
            if self.render_mode == "human":
                self.render()
            return self.gen_obs(), 0.0, False, self.step_count >= self.max_steps, {}
        ahead = self.grid.get(x, y)
        if isinstance(ahead, Key):
            self.carrying = ahead  # type: ignore[assignment]
            self.grid.set(x, y, None)
        observation, reward, terminated, truncated, info = super().step(self.actions.forward)
        if reward and self.settings.key and not self.carrying:  # the goal is inert
            reward, terminated = 0.0, False
        reward = float(reward) + 0.5 * isinstance(ahead, Key)
        return observation, reward, terminated, truncated and not terminated, info

    def _reward(self) -> float:
        return 0.5 if self.settings.key else 1.0
