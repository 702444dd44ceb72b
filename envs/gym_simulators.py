"""Copies of a Gymnasium environment in this process, which take and give what an agent does, in NumPy."""

import os
import weakref
from collections.abc import Mapping
from copy import copy as shallow_copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from minigrid.minigrid_env import MiniGridEnv
from numpy.typing import NDArray
from PIL import Image

from worldsweep.envs import gym_making, gym_minigrid, gym_spaces
from worldsweep.envs.base import Unsuited
from worldsweep.envs.gym_settings import GymSettings

PICTURE = 256  # pixels

Calls = Mapping[int, tuple[Any, ...]]
"""A method's other arguments, by row."""


class Progress(NamedTuple):
    """Of an episode."""

    age: int = 0
    reward: float = 0.0  # of its last step
    terminated: bool = False
    truncated: bool = False
    cut: bool = False  # by us, where it has no limit of its own

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


@dataclass
class Copy:
    env: gym_making.Env
    observation: Any = None
    progress: Progress = Progress()  # noqa: RUF009


class Simulators:
    def __init__(self, settings: GymSettings, count: int) -> None:
        self.settings = settings
        # Or else pygame looks for a screen and a speaker.
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(driver, "dummy")
        self.copies: list[Copy] = []
        weakref.finalize(self, _close, self.copies)
        try:
            gym_making.register(settings.id)
            self.draws = self._make_first()
            self.copies += (Copy(self._make(self.draws)) for _ in range(count - 1))
            bare = self.copies[0].env
            for copy in self.copies:
                copy.env = gym_making.wrapped(copy.env, settings.wrappers)
        except Unsuited:
            raise
        except Exception as error:  # an environment can raise anything
            raise ValueError(f"Gymnasium cannot make {settings.id}: {gym_making.cause(error)}") from None
        env = self.copies[0].env
        self.is_minigrid = isinstance(env.unwrapped, MiniGridEnv)
        # A MiniGrid whose observations no wrapper has changed.
        self.has_cells = self.is_minigrid and env.observation_space == env.unwrapped.observation_space
        self._check_heeded(gym_making.observation_wrappers(env, bare))
        self.check_observation = gym_spaces.observation_check(env.observation_space)
        self.start(0, 0)
        self.has_missions = self.is_minigrid and settings.mission and gym_minigrid.has_missions(env.unwrapped)
        self.sight = self._sight(self.copies[0])
        self.actions, self.act = gym_spaces.reach(env.action_space)
        own = gym_making.declared_limit(bare) or (
            gym_making.inner_limit(bare) if settings.own_limit else None
        )
        self.limit = settings.horizon or own
        self.horizon = self.limit or settings.cut_at

    def _make(self, draws: bool) -> gym_making.Env:
        settings = self.settings
        # The horizon counts the steps of the outermost wrapper, which may skip frames.
        limit = (
            {"max_episode_steps": -1 if settings.wrappers else settings.horizon} if settings.horizon else {}
        )
        mode = {"render_mode": "rgb_array"} if draws else {}
        return gym_making.make(settings.id, settings.kwargs | limit | mode)

    def _make_first(self) -> bool:
        """Gives whether it takes a render mode, which some that list one do not."""
        self.copies.append(plain := Copy(self._make(draws=False)))
        if "rgb_array" not in plain.env.metadata.get("render_modes", ()):
            return False
        try:
            self.copies[0] = Copy(self._make(draws=True))
        except TypeError:
            return False
        plain.env.close()
        return True

    def _check_heeded(self, wrappers: list[str]) -> None:
        settings = self.settings
        if wrappers and settings.pixels and not settings.with_state:
            raise ValueError(
                f"{wrappers[0]} changes the observations, which env.pixels=true replaces by rendered frames. "
                "To stack or scale those, the valid choices are env.frame_stack and env.resolution"
            )
        if wrappers and self.has_cells and not settings.pixels and settings.view == "full":
            raise ValueError(
                f"{wrappers[0]} changes the observations, which env.view=full replaces by the whole grid; "
                "the valid choice is env.view=partial"
            )

    def _sight(self, copy: Copy) -> gym_spaces.Sight:
        settings, space = self.settings, copy.env.observation_space
        if self.has_missions and (settings.pixels or not self.has_cells):
            raise ValueError(
                f"{settings.id} has another mission in each episode, which only its own grid of cells can "
                "show. If what the agent sees is enough, the valid choice is env.mission=false"
            )
        if settings.pixels:
            try:
                if "rgb_array" not in copy.env.metadata.get("render_modes", ()):
                    raise ValueError("it has no render mode rgb_array")
                frames = gym_spaces.frames(settings.resolution, np.shape(self._frame(copy)))
            except Unsuited:
                raise
            except Exception as error:
                raise ValueError(
                    f"env.pixels=true, but {settings.id} cannot be drawn: {gym_making.cause(error)}"
                ) from None
            return gym_spaces.with_state(frames, space) if settings.with_state else frames
        if self.has_cells or (self.is_minigrid and not settings.flatten and self._shows_cells(copy)):
            return gym_spaces.Sight(self._raw(copy).shape, np.asarray, gym_minigrid.CELLS)
        return gym_spaces.sight(space, settings.resolution, settings.flatten)

    def _shows_cells(self, copy: Copy) -> bool:
        """MiniGrid's wrappers declare its codes as bytes up to 255, which would make a black picture."""
        seen = copy.observation
        return np.shape(seen)[2:] == (3,) and seen.dtype == np.uint8 and (seen < gym_minigrid.CELLS).all()

    def _frame(self, copy: Copy) -> Any:
        inner: Any = copy.env.unwrapped
        partial = self.settings.view == "partial"
        return inner.get_frame(False, 8, agent_pov=partial) if self.is_minigrid else copy.env.render()

    def _raw(self, copy: Copy) -> Any:
        settings = self.settings
        if settings.pixels and not settings.with_state:
            return self._frame(copy)
        if settings.with_state or not self.has_cells:
            self.check_observation(copy.observation)
            return (self._frame(copy), copy.observation) if settings.with_state else copy.observation
        inner = copy.env.unwrapped
        grid = copy.observation["image"] if settings.view == "partial" else gym_minigrid.whole_grid(inner)
        return gym_minigrid.with_mission(grid, inner) if self.has_missions else grid

    def seen_in(self, copy: Copy) -> NDArray[Any]:
        return self.sight.convert(self._raw(copy))

    def each(self, method: str, calls: Calls) -> list[Any]:
        """Calls one of the methods below for each row, and gives the results in order."""
        function = getattr(self, method)
        return [function(row, *arguments) for row, arguments in calls.items()]

    def start(self, row: int, seed: int) -> None:
        copy = self.copies[row]
        try:
            result = copy.env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword" not in str(error):
                raise
            raise Unsuited(f"its reset must take seed and options, as in Gymnasium's API: {error}") from None
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise Unsuited("its reset must return (observation, info), as in Gymnasium's API")
        copy.observation, copy.progress = result[0], Progress()

    def step(self, row: int, action: Any, repeat: int) -> tuple[float, Progress]:
        """Until the episode ends. Gives the sum of the rewards."""
        copy, total, own = self.copies[row], 0.0, self.act(np.asarray(action))
        age, reward, terminated, truncated, _ = copy.progress
        last, unobserved = (
            min(age + repeat, self.horizon),
            getattr(copy.env, "step_unobserved", copy.env.step),
        )
        while age < last and not (terminated or truncated):
            step = unobserved if age + 1 < last else copy.env.step
            try:
                copy.observation, given, terminated, truncated, _ = step(shallow_copy(own))
            except ValueError as error:
                if "(expected 5, got 4)" not in str(error):
                    raise
                raise Unsuited(
                    "its step returns four values, as in the old Gym API. Gymnasium's returns five: "
                    "observation, reward, terminated, truncated, info"
                ) from None
            age, reward = age + 1, _number(given)
            total += reward
        at_horizon = not (terminated or truncated) and age >= self.horizon
        truncated = at_horizon or bool(truncated and not terminated)
        copy.progress = Progress(age, reward, bool(terminated), truncated, at_horizon and not self.limit)
        return total, copy.progress

    def replay(self, row: int, seed: int, actions: list[Any]) -> Progress:
        self.start(row, seed)
        for action in actions:
            self.step(row, action, 1)
        return self.copies[row].progress

    def look(self, row: int) -> NDArray[Any]:
        return self.seen_in(self.copies[row])

    def picture(self, row: int) -> NDArray[np.uint8]:
        image = Image.fromarray(gym_spaces.as_bytes(self.copies[row].env.render())).convert("RGB")
        image.thumbnail((PICTURE, PICTURE))
        return np.asarray(image)


def _number(reward: Any) -> float:
    """One that is computed from an action of one number is an array of one."""
    if isinstance(reward, float | int):
        return float(reward)
    if (values := np.asarray(reward)).size != 1 or values.dtype.kind not in "biuf":
        raise Unsuited(f"its reward must be one number, and is {reward!r:.80}")
    return float(values.item())


def _close(copies: list[Copy]) -> None:
    for copy in copies:
        copy.env.close()
