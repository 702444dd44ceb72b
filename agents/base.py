"""The contract between the training loop and an agent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from PIL.Image import Image
from pydantic import BaseModel
from torch import Tensor

from worldsweep.agents.catalogue import who_can as who_can
from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Environment, EnvSpec, NoSettings, Outcome, Task
from worldsweep.envs.base import Unsuited as Unsuited
from worldsweep.planners.base import Planner

Function = TypeVar("Function", bound=Callable[..., Any])
Transition = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
Policy = Callable[[Tensor, Tensor], Tensor]
"""From observations [rows, ...] to actions [rows, ...], for one episode in each row. It may remember.

The second argument [rows] marks the episodes that are still going. The others' actions are ignored.
"""

RandomEpisodes = Callable[[], tuple[Tensor, Tensor]]
"""Plays a few at random, giving observations [time + 1, rows, ...] and actions [time, rows, ...]."""

Piece = dict[str, Tensor]
"""A stretch of experience that will never change, and so is written to disk only once."""


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU joins its queue of work, where `Tensor.to` would wait for that to empty."""
    return tensor.to(device, non_blocking=device.type != "cpu")


@dataclass(frozen=True)
class Compute:
    """Where and how to calculate."""

    device: torch.device
    fast: bool = True
    bfloat16: bool = False
    threads: int = 1
    recorder: Callable[[Any], Any] | None = None  # which the runner sets on the fast path

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def recorded(self, function: Function) -> Function:
        """For an agent of your own: the same function, played back wherever that gives the same result."""
        return self.recorder(function) if self.recorder else function


@dataclass(frozen=True)
class Context:
    """Everything that an agent is given besides its own settings."""

    spec: EnvSpec
    planner: Planner
    augmentation: Augmentation
    compute: Compute
    steps: int  # the run's budget of environment steps
    truth: Environment | None = None  # only for agents that are privileged or know the dynamics
    pretrained: bool = False  # whether it starts from another run's weights


class Episode(NamedTuple):
    observations: Tensor  # [decisions + 1, ...]
    actions: Tensor  # [decisions, ...]
    pictures: list[Image]  # one for each observation, or none if the environment draws none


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

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context

    @cached_property
    def action_repeat(self) -> int:
        """The steps for which each action is held. It is the environment's, unless the agent sets its own."""
        return self.context.spec.action_repeat

    @classmethod
    def gains_from_bfloat16(cls, settings: Any, device: torch.device) -> bool:
        """On a CPU that has it. This is what `cluster.precision=auto` asks."""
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
        if spec.action_repeat != self.context.spec.action_repeat:
            raise ValueError("it is evaluated only with the env.action_repeat that it was built with")

    def planner_for(self, task: Task, planner: Planner) -> Planner:
        """The planner that gives the score of `task`, when evaluation is not told which one to use."""
        return planner

    def control_policies(self, task: Task, planner: Planner) -> dict[str, Planner]:
        """Other planners to score it with, by the suffix of their scores."""
        return {}

    def imagine(self, observations: Tensor, actions: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The observations and rewards that its model predicts for the actions of `plan`.

        The episode so far is `observations`, with `actions` between them. All are [time, rows, ...].
        """
        raise Unsuited("this agent has no model that predicts whole observations")

    def transition_metrics(
        self, observation: Tensor, next_observation: Tensor, reward: Tensor, terminated: Tensor
    ) -> dict[str, Tensor]:
        """Which of its model's predictions are right. The true outcomes have a row for each action."""
        return {}

    def model_metrics(self, random_episodes: RandomEpisodes) -> dict[str, Tensor]:
        """Other measures of its model. The means of both kinds are logged at each evaluation."""
        return {}

    def pictures(self, episode: Episode) -> dict[str, Image]:
        """Pictures of the agent's inner workings during `episode`, by name."""
        return {}


class Learner(Agent):
    """An agent that is trained. The loop makes the updates that are due, then takes a step, and so on."""

    explorers = 1  # training environments, stepped together
    uncounted = 0  # more of them, in the last rows, whose steps do not count towards the budget
    fixed_data = False  # whether its experience is the same whatever it has learned
    stores_on_cpu = False  # whether `store` is given tensors on the CPU, which it can read without a wait

    @property
    def environments(self) -> int:
        return self.explorers + self.uncounted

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

    def load_weights(self, saved: dict[str, Any]) -> None:
        """For `init=`: take what has been learned from a finished run's `state_dict`, and no experience."""
        raise ValueError(f"{type(self).__name__} does not define load_weights")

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
