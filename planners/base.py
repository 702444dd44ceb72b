"""What a planner needs of a model, and what an agent gets from a planner."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, runtime_checkable

import torch
from pydantic import BaseModel
from torch import Tensor

from worldsweep.envs.base import Actions, Choices, NoSettings

Notes = dict[str, Any]
"""Whatever a planner keeps between the decisions of one episode."""


class Model(Protocol):
    """For planners of sequences. Actions are vectors, so discrete ones are one-hot."""

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The return [rows] of `actions` [horizon, rows, action] from `state` [rows, ...]."""


@runtime_checkable
class GuidedModel(Model, Protocol):
    """A model that has a policy too."""

    def propose(self, state: Tensor, horizon: int) -> Tensor:
        """Actions [horizon, rows, action] that the policy draws from `state` onwards."""


class Simulator(Protocol):
    """For searches over discrete actions. States are [rows, ...]."""

    discount: float
    best_return: float  # that an episode can have

    def values(self, state: Tensor) -> Tensor:
        """Q: [rows, actions]."""

    def step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, reward and termination for each of `actions` [rows, k], as rows × k rows."""

    def identify(self, state: Tensor) -> Tensor | None:
        """A whole number for each state, the same for states that are the same. None if it cannot tell."""


class Planner:
    """Chooses actions for a batch of states. The base class is `planner=none`: the agent acts unaided.

    The constructor raises ValueError for a kind of action that the planner cannot choose.
    """

    Settings: ClassVar[type[BaseModel]] = NoSettings
    needs: ClassVar[frozenset[str]] = frozenset({"values"})  # the methods of a Simulator that it relies on

    def __init__(self, settings: Any, actions: Actions | Choices) -> None:
        self.settings, self.actions = settings, actions

    def choose(self, simulator: Simulator, state: Tensor, notes: list[Notes]) -> Tensor:
        """A discrete action for each row."""
        return simulator.values(state).argmax(1)


class DiscretePlanner(Planner):
    actions: Choices

    def __init__(self, settings: Any, actions: Actions | Choices) -> None:
        if not isinstance(actions, Choices):
            raise ValueError("it chooses among discrete actions; the valid choice is planner=cem")
        super().__init__(settings, actions)


class SequencePlanner(Planner, ABC):
    """Scores whole sequences of actions, as PlaNet and the oracle need. Its settings have a `horizon`.

    A plan is [horizon, rows, action]. Its first step is the action to take, and zeros are no plan. Of
    discrete actions, the one with the greatest number is taken.
    """

    needs = frozenset({"imagine"})
    averaged = False  # whether the model is to average over an augmentation's views
    alike = 1  # neighbouring rows for which a model that samples is to use the same noise

    def no_plan(self, rows: int, device: torch.device) -> Tensor:
        return torch.zeros(self.settings.horizon, rows, self.actions.size, device=device)

    @abstractmethod
    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        """Plan from `state` [rows, ...], given the plan made one step before."""

    def plan_exploring(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        """The same, with any noise of the planner's own in the first action."""
        return self.plan(model, state, previous)
