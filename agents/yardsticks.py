"""The floor and the ceiling against which learning agents are measured."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.agents.base import Agent, Context, Policy, Transition
from worldsweep.envs.base import NoSettings
from worldsweep.planners.base import Planner
from worldsweep.planners.cem import Cem


class Random(Agent):
    """Uniformly random actions."""

    Settings = NoSettings

    def __init__(self, settings: NoSettings, context: Context) -> None:
        super().__init__(settings, context)
        if type(context.planner) is not Planner:
            raise ValueError("it has no model to plan in; the valid choice is planner=none")

    def policy(self, rows: int, planner: Planner) -> Policy:
        return lambda observation: self.context.spec.actions.sample(rows, observation.device)


class OracleSettings(BaseModel, frozen=True):
    action_repeat: int = Field(ge=1, le=1000)


class TrueModel:
    """The environment's own dynamics, as a planner's model."""

    def __init__(self, transition: Transition, repeat: int) -> None:
        self.transition, self.repeat = transition, repeat

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        total = torch.zeros(len(state), dtype=state.dtype, device=state.device)
        ended = torch.zeros_like(total, dtype=torch.bool)
        for action in actions.repeat_interleave(self.repeat, dim=0):
            state, reward, ends = self.transition(state, action)
            total += reward.masked_fill(ended, 0)
            ended |= ends
        return total


class Oracle(Agent):
    """CEM from the true state, in the true dynamics."""

    Settings = OracleSettings
    privileged = True

    def __init__(self, settings: OracleSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not isinstance(context.planner, Cem):
            raise ValueError("it acts only by planning; the valid choice is planner=cem")
        assert context.true_dynamics is not None
        self.action_repeat = settings.action_repeat
        self.model = TrueModel(context.true_dynamics, settings.action_repeat)

    def policy(self, rows: int, planner: Planner) -> Policy:
        assert isinstance(planner, Cem)
        plan = planner.no_plan(rows, self.context.compute.device)

        def act(state: Tensor) -> Tensor:
            nonlocal plan
            plan = planner.plan(self.model, state, plan)
            return plan[0]

        return act
