"""What a planner needs of a model, and what an agent gets from a planner."""

from typing import Any, ClassVar, Protocol

from pydantic import BaseModel
from torch import Tensor

from worldsweep.envs.base import Actions, NoSettings


class Model(Protocol):
    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The return [rows] of `actions` [horizon, rows, action] from `state` [rows, ...]."""


class Planner:
    """Chooses actions for a batch of states. The base class is `planner=none`: the agent acts unaided."""

    Settings: ClassVar[type[BaseModel]] = NoSettings

    def __init__(self, settings: Any, actions: Actions) -> None:
        self.settings, self.actions = settings, actions
