"""Gymnasium environments with the habits and mistakes of real ones. Each episode is ten steps of reward 1."""

import os
import time
import traceback
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Usual(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def seen(self):
        space = self.observation_space
        return np.full(space.shape, self.age % 2, space.dtype)

    def reward(self, action):
        return 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.seen(), {}

    def step(self, action):
        self.age += 1
        return self.seen(), self.reward(action), self.age == 10, False, {}


class SmallSeed(Usual):
    def reset(self, *, seed=None, options=None):
        np.random.RandomState(np.int32(seed))
        return super().reset(seed=seed)


class RewardInAnArray(Usual):
    def reward(self, action):
        return np.ones_like(action)


class ListsAMode(Usual):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self):
        pass


class Doubles(Usual):
    def seen(self):
        return [0.5, 0.25]


class GreyStack(Usual):
    observation_space = spaces.Box(0, 255, (4, 20, 24), np.uint8)


class ColourStack(Usual):
    observation_space = spaces.Box(0, 255, (2, 20, 24, 3), np.uint8)


class FloatPicture(Usual):
    observation_space = spaces.Box(0, 1, (3, 20, 20), np.float32)


class Planes(Usual):
    observation_space = spaces.Box(0, 1, (5, 6, 4), bool)


class Camera(Usual):
    observation_space = spaces.Dict(
        view=spaces.Box(0, 255, (20, 20, 3), np.uint8), joints=Usual.observation_space
    )

    def seen(self):
        return {
            "view": np.full((20, 20, 3), 20 * self.age, np.uint8),
            "joints": np.float32([self.age, -1]) / 16,
        }


class WideBytes(GreyStack):
    def seen(self):
        return super().seen().astype(np.int64)


class TooLong(Usual):
    def seen(self):
        return np.zeros(3, np.float32)


class OutOfBounds(Usual):
    observation_space = spaces.Box(0, 2, (3, 3), np.int64)

    def seen(self):
        return np.full((3, 3), self.age)


class OldStep(Usual):
    def step(self, action):
        return *super().step(action)[:3], {}


class OldReset(Usual):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class TwoRewards(Usual):
    def reward(self, action):
        return np.ones(2)


class Raises(Usual):
    def reward(self, action):
        return 1 / (3 - self.age)


class SeededOnce(Usual):
    def __init__(self):
        self.random = np.random.default_rng(42)

    def seen(self):
        return self.random.random(2, np.float32)


class Unseeded(Usual):
    def seen(self):
        return np.random.rand(2)


class Endless(Usual):
    """It goes wrong only after more steps than a sweep's check takes."""

    def __init__(self, fault=None):
        self.fault = fault

    def step(self, action):
        seen, reward, *_ = super().step(action)
        if self.age == 30 and self.fault == "hang":
            Path("hanging").write_text(str(os.getpid()))
            time.sleep(1000)
        if self.age == 30 and self.fault == "observation":
            seen[1] = np.nan
        return seen, np.inf if (self.age, self.fault) == (30, "reward") else reward, False, False, {}


class Licensed(Usual):
    """It is careless with what it is given."""

    def __init__(self, api_key, url="", fails=False):
        if api_key != os.environ["EXPECTED"] or not url.endswith(api_key):
            raise ValueError(f"{api_key} is wrong")
        self.api_key, self.fails = api_key, fails

    def reward(self, action):
        if self.age == 9 and "worker" in "".join(each.filename for each in traceback.extract_stack()):
            print("connected with", self.api_key)
            if self.fails:
                raise ConnectionError(f"{self.api_key} has expired")
        return 1


for kind in [*globals().values()]:
    if isinstance(kind, type) and issubclass(kind, Usual):
        gymnasium.register(f"Odd{kind.__name__}-v0", kind)
