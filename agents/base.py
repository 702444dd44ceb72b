"""The contract between the training loop and an agent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from PIL.Image import Image
from pydantic import BaseModel
from torch import Tensor

from worldsweep.agents.fast.lanes import in_pieces
from worldsweep.agents.fast.recording import Arguments, Recorded, Result
from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Choices, Environment, EnvSpec, NoSettings, Outcome, Task
from worldsweep.envs.base import Unsuited as Unsuited
from worldsweep.planners.base import Planner

Transition = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
Policy = Callable[[Tensor, Tensor], Tensor]
"""From observations [rows, ...] to actions [rows, ...], for one episode in each row. It may remember.

The second argument [rows] marks the episodes that are still going. The others' actions are ignored.
"""

RandomEpisodes = Callable[[], tuple[Tensor, Tensor]]
"""Plays a few at random, giving observations [time + 1, rows, ...] and actions [time, rows, ...]."""

Piece = dict[str, Tensor]
"""A stretch of experience that will never change, and so is written to disk only once."""


@dataclass(frozen=True)
class Compute:
    """Where and how to calculate."""

    device: torch.device
    fast: bool = True
    bfloat16: bool = False
    threads: int = 1
    shortcuts: bool = False  # whether kernels and algebra may stand in for layers, and batches be split

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @property
    def fast_cpu(self) -> bool:
        return self.shortcuts and self.device.type == "cpu"

    def in_pieces(self, function: Callable[..., Any], count: int, *batch: Any, dim: int = 0) -> list[Any]:
        """See `lanes.in_pieces`. Off a CPU's fast path there is one piece."""
        return in_pieces(function, count if self.fast_cpu else 1, self.threads, *batch, dim=dim)

    def recorded(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """The same function, which is played back wherever that gives the same result."""
        return Recorded(function, self.device, self.threads) if self.fast else function

    def recorded_model(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """For calls of nothing but the agent's own code, which needs no guard if it is as released."""
        return Recorded(function, self.device, self.threads, not self.shortcuts) if self.fast else function


@dataclass(frozen=True)
class Context:
    """Everything that an agent is given besides its own settings."""

    spec: EnvSpec
    planner: Planner
    augmentation: Augmentation
    compute: Compute
    steps: int  # the run's budget of environment steps
    truth: Environment | None = None  # only for agents that are privileged or know the dynamics


class Episode(NamedTuple):
    observations: Tensor  # [decisions + 1, ...]
    actions: Tensor  # [decisions, ...]
    pictures: list[Image]  # one for each observation, or none if the environment draws none


def who_can(spec: EnvSpec) -> str:
    """For the message of an agent that cannot use these spaces."""
    discrete = isinstance(spec.actions, Choices)
    able = {
        "frames": "agent=planet, cp, up, wm_cp, ddqn, noset" if discrete else "agent=planet",
        "grids": "agent=cp, up, wm_cp, ddqn, dyna, noset, cp_graph" if discrete else "agent=random",
    }
    if spec.cells and max(spec.cells) <= 2:
        able["grids"] = able["grids"].replace("agent=", "agent=planet, ")
    kind = "discrete" if discrete else "continuous"
    return f"Valid choices for {spec.sight} and {kind} actions: {able.get(spec.sight, 'agent=planet')}"


class Agent(ABC):
    """Something that can be evaluated.

    Randomness comes from torch's, NumPy's or Python's global generators, which the runner seeds,
    checkpoints, and sets aside during evaluation. The constructor raises ValueError, naming the
    valid choices, if the agent cannot work in its context.
    """

    Settings: ClassVar[type[BaseModel]] = NoSettings
    privileged: ClassVar[bool] = False  # if so, it observes the true state and is given the true dynamics
    knows_dynamics: ClassVar[bool] = False  # if so, it is given those but observes like any other
    mixed_precision: ClassVar[bool] = True  # whether it can use bfloat16
    splits_batches: ClassVar[bool] = (
        False  # among a CPU's threads, so that torch must not split each operation
    )
    action_repeat = 1

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context

    @classmethod
    def gains_from_bfloat16(cls, settings: Any, device: torch.device) -> bool:
        """Where the hardware has it. This is what `cluster.precision=auto` asks."""
        return True

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        """Raise ValueError if it cannot use these observations or actions. This is asked first of all."""
        return

    @abstractmethod
    def policy(self, rows: int, planner: Planner) -> Policy:
        """A policy for `rows` fresh evaluation episodes. Using it must leave the agent as it was."""

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        """Raise ValueError if it cannot be evaluated in such an environment, or with this planner."""
        if type(planner) is not type(self.context.planner):
            raise ValueError("it is evaluated only with the kind of planner that it was built with")

    def compile_kernels(self) -> None:
        """Fill a compiler's cache, once before a local sweep. This agent is then thrown away."""
        return

    def usual_way(self, task: Task, planner: Planner) -> Planner:
        """What gives the score of `task`, when evaluation is not told which planner to use."""
        return planner

    def other_ways(self, task: Task, planner: Planner) -> dict[str, Planner]:
        """Controls, by the suffix of their scores."""
        return {}

    def foresight(
        self, observation: Tensor, following: Tensor, reward: Tensor, terminated: Tensor
    ) -> dict[str, Tensor]:
        """Verdicts on its model, whose means are logged. The true outcomes have a row for each action."""
        return {}

    def examine(self, random_episodes: RandomEpisodes) -> dict[str, Tensor]:
        """Other measures of its model, whose means are logged at each evaluation."""
        return {}

    def pictures(self, episode: Episode) -> dict[str, Image]:
        """Pictures of the agent's inner workings during `episode`, by name."""
        return {}


class Learner(Agent):
    """An agent that is trained. The loop makes the updates that are due, then takes a step, and so on."""

    explorers = 1  # training environments, stepped together
    scouts = 0  # more of them, in the last rows, whose steps do not count: for Dyna's starting states

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        super().check(spec, planner)
        trained = self.context.spec
        if spec.observation_shape != trained.observation_shape:
            raise ValueError(
                f"eval.env gives observations of shape {spec.observation_shape}, "
                f"but it is trained on {trained.observation_shape}"
            )
        if (spec.actions, spec.cells) != (trained.actions, trained.cells):
            raise ValueError("eval.env changes the actions, or the kinds of cell")

    def adopt(self, untrained: list[Tensor]) -> None:
        """After the constructor: train those of the parameters that a subclass has added to the model."""
        return

    @abstractmethod
    def updates_due(self, step: int) -> int:
        """How many updates, in all, should have been made once `step` environment steps are taken."""

    @abstractmethod
    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        """The explorers' actions. `first` [explorers] marks observations that begin an episode."""

    @abstractmethod
    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        """Remember one decision of each explorer. The end of the budget counts as a truncation."""

    @abstractmethod
    def update(self, number: int) -> dict[str, Tensor]:
        """Make update `number`, counted from 0, and return scalars to log. One not finite is divergence."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on exactly, but for `experience`: tensors and plain Python values."""

    @abstractmethod
    def load_state_dict(self, saved: dict[str, Any]) -> None: ...

    def experience_bytes(self) -> int:
        """About how large `experience` will grow."""
        spec, steps = self.context.spec, self.context.steps // self.action_repeat
        return steps * math.prod(spec.observation_shape) * spec.dtype.itemsize

    def experience(self) -> dict[str, Piece]:
        """The replay, as named pieces in order. A name always means the same content.

        A small replay may simply be part of `state_dict`, which is written whole at every checkpoint.
        """
        return {}

    def load_piece(self, piece: Piece) -> None:
        """Take back the next piece of `experience`, before `load_state_dict`."""
        raise NotImplementedError
