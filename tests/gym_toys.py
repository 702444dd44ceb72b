"""A Gymnasium environment with any spaces, and wrappers, as a user's module would have them."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "vector": spaces.Box(-1, 1, (3,)),
    "matrix": spaces.Box(np.array([[0.0, -5.0]], "f"), np.array([[1.0, 15.0]], "f")),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "three": spaces.Discrete(3, start=-1),
    "pairs": spaces.MultiDiscrete([2, 3], start=[5, 0]),
    "switches": spaces.MultiBinary(2),
    "mixed": spaces.Dict({"where": spaces.Box(0, 1, (2,)), "what": spaces.Discrete(3)}),
    "board": spaces.Box(-1, 2, (3, 5), np.int8),
    "picture": spaces.Box(0, 255, (30, 40, 3), np.uint8),
    "planes": spaces.Box(0, 255, (3, 30, 40), np.uint8),
    "grey": spaces.Box(0, 255, (30, 40), np.uint8),
    "list": spaces.Sequence(spaces.Discrete(2)),
}


class Echo(gymnasium.Env):
    """It shows noise, insists on actions from its space, and ends at random."""

    def __init__(self, sees="vector", takes="three", reward=0.0):
        self.observation_space, self.action_space = SPACES[sees], SPACES[takes]
        self.reward, self.taken = reward, []

    def _noise(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._noise(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken.append(action)
        return self._noise(), self.reward, self.np_random.random() < 0.2, False, {}


gymnasium.register("Echo-v0", Echo, max_episode_steps=9)


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env, times=2):
        super().__init__(env)
        self.times = times

    def reward(self, reward):
        return self.times * reward


class Slow(gymnasium.Wrapper):
    """Each step waits until `company` copies have begun theirs, which one process alone never sees."""

    def __init__(self, env, company, folder):
        super().__init__(env)
        self.company, self.folder = company, Path(folder)

    def step(self, action):
        (self.folder / f"{os.getpid()}.stepping").touch()
        deadline = time.monotonic() + 20
        while len([*self.folder.glob("*.stepping")]) < self.company:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return super().step(action)


class Fragile(gymnasium.Wrapper):
    def __init__(self, env, crashes=False):
        super().__init__(env)
        self.crashes = crashes

    def step(self, action):
        if self.crashes:
            os._exit(1)
        raise KeyError("a loose joint")
