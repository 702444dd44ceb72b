"""Any registered Gymnasium environment, one copy in each row."""

import logging
import os
import weakref
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import gymnasium
import numpy as np
import torch
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.minigrid_env import MiniGridEnv
from PIL import Image
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs import gym_spaces
from worldsweep.envs.base import Environment, EnvSpec, Outcome

log = logging.getLogger(__name__)

HORIZON = 1000  # of an environment that has none
PICTURE = 256  # pixels
MINIGRID_CELLS = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), 4)  # the agent's cell holds its direction


class GymSettings(BaseModel, frozen=True):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = {}
    pixels: bool = False
    resolution: int = Field(default=64, ge=16, le=256)
    horizon: int | None = Field(default=None, ge=1, le=10**7)
    view: Literal["full", "partial"] = "full"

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
    observation: Any = None
    seen: Any = None  # by the agent; made only when it looks
    terminated: bool = False
    truncated: bool = False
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
            self.draws = _draws(settings)
            self.copies += (Copy(_make(settings, self.draws)) for _ in range(rows))
            self._start(first := self.copies[0], 0)
        except Exception as error:  # an environment can raise anything
            raise ValueError(f"Gymnasium cannot make {settings.id}: {_cause(error)}") from None
        env, inner = first.env, first.env.unwrapped
        self.is_minigrid = isinstance(inner, MiniGridEnv)
        self.sight = self._sight(first)
        actions, self.act = gym_spaces.reach(env.action_space)
        own = (env.spec and env.spec.max_episode_steps) or getattr(inner, "max_steps", None)
        self.spec = EnvSpec(
            self.sight.shape,
            actions,
            settings.horizon or (own if isinstance(own, int) else HORIZON),
            translatable=len(self.sight.shape) == 3 and not self.sight.cells,
            cells=self.sight.cells,
        )
        self.seconds_per_step = 1 / (env.metadata.get("render_fps") or 30)

    def _sight(self, copy: Copy) -> gym_spaces.Sight:
        settings, space = self.settings, copy.env.observation_space
        if settings.pixels:
            try:
                if not self.draws:
                    raise ValueError("it has no render mode rgb_array")
                copy.env.render()
            except Exception as error:
                raise ValueError(
                    f"env.pixels=true, but {settings.id} cannot be drawn: {_cause(error)}"
                ) from None
            return gym_spaces.frames(settings.resolution)
        if self._has_cells(copy):
            return gym_spaces.Sight(self._raw(copy).shape, np.asarray, MINIGRID_CELLS)
        return gym_spaces.sight(space, settings.resolution)

    def _has_cells(self, copy: Copy) -> bool:
        """A MiniGrid whose observations no wrapper has changed."""
        return self.is_minigrid and copy.env.observation_space == copy.env.unwrapped.observation_space

    def _raw(self, copy: Copy) -> Any:
        inner: Any = copy.env.unwrapped
        partial = self.settings.view == "partial"
        if self.settings.pixels:
            return inner.get_frame(False, 8, agent_pov=partial) if self.is_minigrid else copy.env.render()
        if not self._has_cells(copy):
            return copy.observation
        if partial:
            return copy.observation["image"]
        grid = inner.grid.encode()
        grid[tuple(inner.agent_pos)] = OBJECT_TO_IDX["agent"], COLOR_TO_IDX["red"], inner.agent_dir
        return grid

    def modules(self) -> list[str]:
        spec, prefix = self.copies[0].env.spec, self.settings.id.rpartition(":")[0]
        wrappers = [each.entry_point.partition(":")[0] for each in spec.additional_wrappers] if spec else []
        return [*filter(None, [prefix]), type(self.copies[0].env.unwrapped).__module__, *wrappers]

    def draw_start(self, random: np.random.Generator) -> Tensor:
        """The episode's seed."""
        return torch.tensor(random.integers(2**63))

    def reset(self, which: Tensor | None = None) -> None:
        rows = self.state if which is None else self.state[which]
        numbers = range(self.episodes_started, self.episodes_started + len(rows))
        self.episodes_started, self.age = numbers.stop, self.age.index_fill(0, rows, 0)
        for row, seed in zip(rows.tolist(), self.draw_starts(numbers).tolist(), strict=True):
            self._start(self.copies[row], seed)

    def _start(self, copy: Copy, seed: int) -> None:
        copy.observation, copy.seen = copy.env.reset(seed=seed)[0], None
        copy.seed, copy.actions, copy.terminated, copy.truncated, copy.reward = seed, [], False, False, 0.0

    def _step(self, copy: Copy, action: Any) -> float:
        copy.observation, reward, terminated, truncated, _ = copy.env.step(self.act(np.asarray(action)))
        copy.actions.append(action)
        copy.seen, copy.reward, copy.terminated = None, float(reward), bool(terminated)
        copy.truncated = not terminated and (bool(truncated) or len(copy.actions) >= self.spec.horizon)
        return copy.reward

    def step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        rewards, actions, age_before = np.zeros(self.rows), action.tolist(), self.age
        for row in (self.state if active is None else self.state[active]).tolist():
            copy = self.copies[row]
            for _ in range(repeat):
                if not (copy.terminated or copy.truncated):
                    rewards[row] += self._step(copy, actions[row])
        self.age = torch.tensor([len(copy.actions) for copy in self.copies])
        terminated, truncated = torch.tensor([(each.terminated, each.truncated) for each in self.copies]).T
        return Outcome(torch.from_numpy(rewards), terminated, truncated, self.age - age_before)

    def observe(self) -> Tensor:
        for copy in self.copies:
            if copy.seen is None:
                copy.seen = self.sight.convert(self._raw(copy))
        return torch.from_numpy(np.stack([copy.seen for copy in self.copies])).contiguous()

    def succeeded(self) -> Tensor | None:
        reached = [copy.terminated and copy.reward > 0 for copy in self.copies]
        return torch.tensor(reached) if self.is_minigrid else None

    def picture(self, state: Tensor) -> Tensor | None:
        if not self.draws:
            return None
        try:
            images = [Image.fromarray(np.asarray(self.copies[row].env.render())) for row in state.tolist()]
        except Exception as error:  # which must not cost a trained run its scores
            log.warning("There will be no film, because %s cannot be drawn: %s", self.settings.id, error)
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


def _make(settings: GymSettings, draws: bool) -> gymnasium.Env[Any, Any]:
    limit = {"max_episode_steps": settings.horizon} if settings.horizon else {}
    keywords: Any = settings.kwargs | limit | ({"render_mode": "rgb_array"} if draws else {})
    return gymnasium.make(settings.id, **keywords | {"disable_env_checker": True})


def _draws(settings: GymSettings) -> bool:
    (env := _make(settings, draws=False)).close()
    return "rgb_array" in env.metadata.get("render_modes", ())


def _cause(error: Exception) -> str:
    return str(error).partition(" was raised from the environment creator")[0] or repr(error)


def _close(copies: list[Copy]) -> None:
    for copy in copies:
        copy.env.close()
