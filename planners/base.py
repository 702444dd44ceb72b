"""What a planner needs of a model, and what an agent gets from a planner."""

from typing import Any, ClassVar, Protocol

from pydantic import BaseModel
from torch import Tensor

from worldsweep.envs.base import Actions, Choices, NoSettings

Notes = dict[str, Any]
"""Whatever a planner keeps between the decisions of one episode."""


class Model(Protocol):
    """For continuous actions."""

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The return [rows] of `actions` [horizon, rows, action] from `state` [rows, ...]."""


class Simulator(Protocol):
    """For discrete actions. States are [rows, ...]."""

    discount: float
    best_return: float  # that an episode can have

    def values(self, state: Tensor) -> Tensor:
        """Q: [rows, actions]."""

    def step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, reward and termination for each of `actions` [rows, k], as rows × k rows."""

    def identify(self, state: Tensor) -> Tensor:
        """A whole number for each state, the same for states that are the same."""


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
            raise ValueError(
                "it chooses among discrete actions; "
                "valid choices: env=lava, lava_turn_forward, lava_key, or agent=planet"
            )
        super().__init__(settings, actions)
