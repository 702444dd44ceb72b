"""Lava worlds side by side. They are calculated on the CPU, whatever the agent's device."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs.base import Choices, Environment, EnvSpec, Outcome, Symmetry, Task
from worldsweep.envs.lava import rules
from worldsweep.envs.lava.generation import SPREAD, draw_worlds, recoloured, slips

OOD_DIFFICULTIES = (0.25, 0.35, 0.45, 0.55)
MAIN_OOD_DIFFICULTY = 0.35
TILE = 32  # pixels

IMPORTED_LATE = ["minigrid"]  # to draw the video. A sweep imports it once for all its runs


class LavaSettings(BaseModel, frozen=True):
    size: int = Field(8, ge=3, le=32)
    height: int | None = Field(None, ge=3, le=32)
    difficulty: float = Field(0.35, ge=0, le=1)
    transposed: bool = False
    turn_and_forward: bool = False
    key: bool = False
    distraction: bool = False
    slip: float = Field(0, ge=0, lt=1)
    world: int | None = Field(None, ge=0, lt=2**32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.height or self.size

    @property
    def moves(self) -> rules.Moves:
        return rules.TURN_AND_FORWARD if self.turn_and_forward else rules.TURN_OR_FORWARD

    @model_validator(mode="after")
    def _solvable(self) -> Self:
        lanes = self.shape[0 if self.transposed else 1]
        if (limit := 1 - 1 / lanes - SPREAD) < self.difficulty:
            raise ValueError(
                f"at difficulty {self.difficulty}, {self.shape[0]}×{self.shape[1]} worlds would have no room "
                f"for a path to the goal; the most that they allow is {int(limit * 100) / 100}"
            )
        if self.key and not self.turn_and_forward:
            raise ValueError("worlds with a key need turn_and_forward=true")
        return self

    def worlds(self, stream: tuple[int, int], numbers: range) -> rules.Grid:
        chosen = np.arange(numbers.start, numbers.stop)
        if self.world is not None:
            stream, chosen = (0, 0), np.full_like(chosen, self.world)
        return draw_worlds(stream, chosen, self.shape, self.difficulty, self.key, self.transposed)


class Lava(Environment):
    """The state is the observation without its distraction: uint8 [rows, width, height, 3]."""

    Settings = LavaSettings
    settings: LavaSettings
    seconds_per_step = 0.25

    def __init__(
        self, settings: LavaSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        super().__init__(settings, rows, (int(stream[0]), int(stream[1])), torch.device("cpu"))
        self.numbers = np.zeros(rows, np.int64)  # of the episodes being played
        width, height = settings.shape
        other_hand = torch.tensor([2, 1, 0, 3] if settings.turn_and_forward else [1, 0, 2], device=device)
        self.spec = EnvSpec(
            observation_shape=(width, height, 3),
            actions=Choices(len(settings.moves)),
            horizon=4 * width * height,
            mirrors=tuple(Symmetry(partial(_flip, axis=axis), other_hand.take) for axis in (0, 1)),
            cells=rules.CHANNEL_SIZES,
        )

    @classmethod
    def tasks(cls, changes: Mapping[str, Any]) -> list[Task]:
        chosen = [changes["difficulty"]] if "difficulty" in changes else OOD_DIFFICULTIES
        return [Task("train", {})] + [
            Task(
                f"ood_{difficulty}",
                {"transposed": True, "difficulty": difficulty},
                shifted=True,
                main=difficulty == MAIN_OOD_DIFFICULTY or len(chosen) == 1,
            )
            for difficulty in chosen
        ]

    def draw_starts(self, numbers: range) -> Tensor:
        return torch.from_numpy(self.settings.worlds(self.stream, numbers))

    def reset(self, which: Tensor | None = None) -> None:
        first = self.episodes_started
        super().reset(which)
        self.numbers[slice(None) if which is None else which.numpy()] = np.arange(
            first, self.episodes_started
        )

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """If the action does not slip."""
        following, reward, ends = self._advance(state, action, np.ones(len(state), bool))
        return following.to(state.device), reward.to(state.device), ends.to(state.device)

    def step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        # The general way computes every row and then chooses, which takes several times as long.
        moving = np.ones(self.rows, bool) if active is None else active.numpy()
        acting, slip = moving, self.settings.slip
        if slip:
            acting = moving & ~slips(self.stream, self.numbers, self.age.numpy(), slip)
        self.state, reward, ends = self._advance(self.state, action, acting)
        steps = torch.from_numpy(moving.astype(np.int64))
        self.age = self.age + steps
        truncated = ~ends & (self.age >= self.spec.horizon)
        if repeat == 1:
            return Outcome(reward, ends, truncated, steps)
        rest = self.step(action, repeat - 1, steps.bool() & ~ends & ~truncated)
        ends = ends | rest.terminated
        return Outcome(reward + rest.reward, ends, rest.truncated & ~ends, steps + rest.steps)

    def _advance(self, state: Tensor, action: Tensor, moving: Any) -> tuple[Tensor, Tensor, Tensor]:
        grids, settings = state.cpu().numpy().copy(), self.settings
        rewards, ends = rules.advance(grids, _array(action), moving, settings.moves, settings.key)
        return torch.from_numpy(grids), torch.from_numpy(rewards), torch.from_numpy(ends)

    def observe(self) -> Tensor:
        if not self.settings.distraction:
            return self.state
        return torch.from_numpy(recoloured(self.state.numpy(), self.stream, self.numbers, self.age.numpy()))

    def simulate(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        following, reward, ends = self.transition(observation, action)
        if self.settings.distraction:
            noise = torch.randint(2**62, (len(action),)).numpy()
            following = torch.from_numpy(recoloured(_array(following), (0, 0), noise, noise)).to(ends.device)
        return following, reward.float(), ends

    def exact_values(self, state: Tensor) -> Tensor:
        values = rules.exact_values(_array(state), self.settings.moves, self.settings.key)
        return torch.from_numpy(values).to(state.device)

    def succeeded(self) -> Tensor:
        objects = self.state[..., 0].flatten(1)
        return ~((objects == rules.GOAL) | (objects == rules.KEY)).any(1)

    def picture(self, state: Tensor) -> Tensor:
        from minigrid.core.grid import Grid  # brings in pygame, which training has no use for

        pictures = []
        for cells in _array(state).copy():
            x, y = np.argwhere(cells[..., 0] == rules.AGENT).reshape(-1, 2).T
            agent, direction = ((x[0], y[0]), int(cells[x[0], y[0], 2])) if len(x) else ((-1, -1), None)
            cells[x, y] = rules.EMPTY, 0, 0
            pictures.append(Grid.decode(cells)[0].render(TILE, agent, direction))
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"numbers": torch.tensor(self.numbers)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.numbers = saved["numbers"].numpy().copy()


def _array(values: Tensor) -> Any:
    return values.cpu().contiguous().numpy()


def _flip(grids: Tensor, axis: int) -> Tensor:
    """Left to right (0) or top to bottom (1). An agent that faced along that axis turns round."""
    flipped = grids.flip(axis - 3)
    direction = flipped[..., 2]
    direction ^= ((flipped[..., 0] == rules.AGENT) & (direction & 1 == axis)).byte() << 1
    return flipped
