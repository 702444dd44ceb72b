"""Any registered Gymnasium environment, one copy in each row."""

import logging
import os
import weakref
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import gymnasium
import numpy as np
import torch
from minigrid.minigrid_env import MiniGridEnv
from PIL import Image
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs import gym_making, gym_minigrid, gym_spaces
from worldsweep.envs.base import Environment, EnvSpec, Outcome, Unsuited

log = logging.getLogger(__name__)

PICTURE = 256  # pixels
SEED_TRIALS = 6
STREAMS = 4  # kinds of stream, whose seeds must never meet


class GymSettings(BaseModel, frozen=True):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = {}
    pixels: bool = False
    resolution: int = Field(default=64, ge=16, le=256)
    horizon: int | None = Field(default=None, ge=1, le=10**7)
    view: Literal["full", "partial"] = "full"
    mission: bool = True
    flatten: bool = False
    cut_at: int = Field(default=10_000, ge=1, le=10**7)
    own_limit: bool = True
    seed_bits: Literal[31, 63] = 31

    @model_validator(mode="after")
    def _drawn_as_asked(self) -> Self:
        if "render_mode" in self.kwargs and not (self.pixels and self.kwargs["render_mode"] == "rgb_array"):
            raise ValueError(
                "worldsweep sets kwargs.render_mode itself. To observe frames, use env.pixels=true"
            )
        return self


@dataclass
class Copy:
    """An environment cannot be saved, but its episode can be played again from the seed and the actions."""

    env: gymnasium.Env[Any, Any]
    seed: int = 0
    actions: list[Any] = field(default_factory=list)
    age: int = 0
    observation: Any = None
    seen: Any = None  # by the agent; made only when it looks
    terminated: bool = False
    truncated: bool = False
    cut: bool = False  # by us, where it has no limit of its own
    reward: float = 0.0


class Gym(Environment):
    """Its dynamics are its own secret, so `state` holds only the rows' numbers."""

    Settings = GymSettings
    settings: GymSettings

    def __init__(
        self, settings: GymSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        super().__init__(settings, rows, stream, torch.device("cpu"))
        self.state = torch.arange(rows)
        # Or else pygame looks for a screen and a speaker.
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(driver, "dummy")
        self.copies: list[Copy] = []
        weakref.finalize(self, _close, self.copies)
        try:
            gym_making.register(settings.id)
            self.draws = self._make_first()
            self.copies += (self._make(self.draws) for _ in range(rows - 1))
        except Exception as error:  # an environment can raise anything
            raise ValueError(f"Gymnasium cannot make {settings.id}: {gym_making.cause(error)}") from None
        env = (first := self.copies[0]).env
        self.is_minigrid = isinstance(env.unwrapped, MiniGridEnv)
        # A MiniGrid whose observations no wrapper has changed.
        self.has_cells = self.is_minigrid and env.observation_space == env.unwrapped.observation_space
        self.check_observation = gym_spaces.observation_check(env.observation_space)
        self._start(first, 0)
        self.has_missions = self.is_minigrid and settings.mission and gym_minigrid.has_missions(env.unwrapped)
        self.sight = self._sight(first)
        actions, self.act = gym_spaces.reach(env.action_space)
        own = gym_making.declared_limit(env) or (gym_making.inner_limit(env) if settings.own_limit else None)
        self.limit = settings.horizon or own
        self.spec = EnvSpec(
            self.sight.shape,
            actions,
            self.limit or settings.cut_at,
            translatable=len(self.sight.shape) == 3 and not self.sight.cells,
            cells=self.sight.cells,
            beside=self.sight.beside,
        )
        self.seconds_per_step = 1 / (env.metadata.get("render_fps") or 30)

    def _make(self, draws: bool) -> Copy:
        limit = {"max_episode_steps": self.settings.horizon} if self.settings.horizon else {}
        mode = {"render_mode": "rgb_array"} if draws else {}
        return Copy(gym_making.make(self.settings.id, self.settings.kwargs | limit | mode))

    def _make_first(self) -> bool:
        """Gives whether it takes a render mode, which some that list one do not."""
        self.copies.append(plain := self._make(draws=False))
        if "rgb_array" not in plain.env.metadata.get("render_modes", ()):
            return False
        try:
            self.copies[0] = self._make(draws=True)
        except TypeError:
            return False
        plain.env.close()
        return True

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
                return gym_spaces.frames(settings.resolution, np.shape(self._raw(copy)))
            except Exception as error:
                raise ValueError(
                    f"env.pixels=true, but {settings.id} cannot be drawn: {gym_making.cause(error)}"
                ) from None
        if self.has_cells or (self.is_minigrid and not settings.flatten and self._shows_cells(copy)):
            return gym_spaces.Sight(self._raw(copy).shape, np.asarray, gym_minigrid.CELLS)
        return gym_spaces.sight(space, settings.resolution, settings.flatten)

    def _shows_cells(self, copy: Copy) -> bool:
        """MiniGrid's wrappers declare its codes as bytes up to 255, which would make a black picture."""
        seen = copy.observation
        return np.shape(seen)[2:] == (3,) and seen.dtype == np.uint8 and (seen < gym_minigrid.CELLS).all()

    def _raw(self, copy: Copy) -> Any:
        inner: Any = copy.env.unwrapped
        partial = self.settings.view == "partial"
        if self.settings.pixels:
            return inner.get_frame(False, 8, agent_pov=partial) if self.is_minigrid else copy.env.render()
        if not self.has_cells:
            self.check_observation(copy.observation)
            return copy.observation
        grid = copy.observation["image"] if partial else gym_minigrid.whole_grid(inner)
        return gym_minigrid.with_mission(grid, inner) if self.has_missions else grid

    def modules(self) -> list[str]:
        return [self.settings.id.rpartition(":")[0], *gym_making.modules_of(self.copies[0].env)]

    def draw_start(self, random: np.random.Generator) -> Tensor:
        """The episode's seed. Many simulators take 31 bits, in which two streams would meet by chance."""
        if self.settings.seed_bits == 63:
            return torch.tensor(random.integers(2**63))
        return torch.tensor(random.integers(2**31 // STREAMS) * STREAMS + self.stream[0] % STREAMS)

    def check_seeding(self) -> None:
        def start(copy: Copy, seed: int) -> bytes:
            self._start(copy, seed)
            return self.sight.convert(self._raw(copy)).tobytes()

        seeds = self.draw_starts(range(SEED_TRIALS)).tolist()
        if len({start(self.copies[0], seeds[0]) for _ in seeds}) == 1:
            return
        courses = []
        for shift in (0, 1):
            with (fresh := self._make(self.draws)).env:
                courses.append([start(fresh, seed + shift) for seed in seeds])
        if courses[0] == courses[1]:
            raise Unsuited(
                "every new copy of it plays the same episodes whatever seed reset is given, so all "
                "test episodes would be alike. Call super().reset(seed=seed), and draw from self.np_random"
            )
        log.warning(
            "%s does not start an episode from its seed alone, so runs are scored on different episodes, and "
            "one that is resumed has other numbers than one that never stopped.",
            self.settings.id,
        )

    def reset(self, which: Tensor | None = None) -> None:
        rows = self.state if which is None else self.state[which]
        numbers = range(self.episodes_started, self.episodes_started + len(rows))
        self.episodes_started, self.age = numbers.stop, self.age.index_fill(0, rows, 0)
        for row, seed in zip(rows.tolist(), self.draw_starts(numbers).tolist(), strict=True):
            self._start(self.copies[row], seed)

    def _start(self, copy: Copy, seed: int) -> None:
        try:
            result = copy.env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword" not in str(error):
                raise
            raise Unsuited(f"its reset must take seed and options, as in Gymnasium's API: {error}") from None
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise Unsuited("its reset must return (observation, info), as in Gymnasium's API")
        copy.observation, copy.seen, copy.seed, copy.actions, copy.age = result[0], None, seed, [], 0
        copy.terminated, copy.truncated, copy.cut, copy.reward = False, False, False, 0.0

    def _step(self, copy: Copy, action: Any) -> float:
        try:
            copy.observation, reward, terminated, truncated, _ = copy.env.step(self.act(np.asarray(action)))
        except ValueError as error:
            if "(expected 5, got 4)" not in str(error):
                raise
            raise Unsuited(
                "its step returns four values, as in the old Gym API. Gymnasium's returns five: "
                "observation, reward, terminated, truncated, info"
            ) from None
        if self.resumable:
            copy.actions.append(action)
        copy.age += 1
        copy.seen, copy.reward, copy.terminated = None, _number(reward), bool(terminated)
        at_horizon = not (terminated or truncated) and copy.age >= self.spec.horizon
        copy.truncated, copy.cut = (
            at_horizon or bool(truncated and not terminated),
            at_horizon and not self.limit,
        )
        return copy.reward

    def step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        rewards, actions, age_before = np.zeros(self.rows), action.tolist(), self.age
        for row in (self.state if active is None else self.state[active]).tolist():
            copy = self.copies[row]
            for _ in range(repeat):
                if not (copy.terminated or copy.truncated):
                    rewards[row] += self._step(copy, actions[row])
        self.age = torch.tensor([copy.age for copy in self.copies])
        terminated, truncated = torch.tensor([(each.terminated, each.truncated) for each in self.copies]).T
        return Outcome(torch.from_numpy(rewards), terminated, truncated, self.age - age_before)

    def observe(self) -> Tensor:
        for copy in self.copies:
            if copy.seen is None:
                copy.seen = self.sight.convert(self._raw(copy))
        return torch.from_numpy(np.stack([copy.seen for copy in self.copies])).contiguous()

    def from_gymnasium(self, observation: Any, env: Any) -> Tensor:
        if env is None and (self.settings.pixels or self.has_cells):
            raise Unsuited(
                "this agent looks at the environment itself, so give that to reset, as in reset(env)"
            )
        if self.settings.pixels and not self.is_minigrid and env.render_mode != "rgb_array":
            raise Unsuited("this agent sees frames, so make the environment with render_mode='rgb_array'")
        return torch.tensor(self.sight.convert(self._raw(Copy(env, observation=observation))))

    def to_gymnasium(self, action: Tensor) -> Any:
        return self.act(np.asarray(action.tolist()))

    def succeeded(self) -> Tensor | None:
        reached = [copy.terminated and copy.reward > 0 for copy in self.copies]
        return torch.tensor(reached) if self.is_minigrid else None

    def cut_short(self) -> Tensor | None:
        return None if self.limit else torch.tensor([copy.cut for copy in self.copies])

    def picture(self, state: Tensor) -> Tensor | None:
        if not self.draws:
            return None
        try:
            images = [
                Image.fromarray(gym_spaces.as_bytes(self.copies[row].env.render())).convert("RGB")
                for row in state.tolist()
            ]
        except Exception as error:  # which must not cost a trained run its scores
            log.warning("There will be no video, because %s cannot be drawn: %s", self.settings.id, error)
            self.draws = False
            return None
        for image in images:
            image.thumbnail((PICTURE, PICTURE))
        return torch.from_numpy(np.array(images)).permute(0, 3, 1, 2)

    def state_dict(self) -> dict[str, Any]:
        episodes = [[copy.seed, list(copy.actions)] for copy in self.copies]
        return super().state_dict() | {"episodes": episodes, "seen": self.observe()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        for copy, (seed, actions) in zip(self.copies, saved["episodes"], strict=True):
            self._start(copy, seed)
            for action in actions:
                if not (copy.terminated or copy.truncated):
                    self._step(copy, action)
        if not self.observe().equal(saved["seen"]):
            log.warning(
                "%s does not repeat an episode from its seed and actions, so this run's numbers are not "
                "those of one that never stopped",
                self.settings.id,
            )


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
