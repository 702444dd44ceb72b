"""The floor and the ceiling against which learning agents are measured."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.agents.base import Agent, Context, Policy, Transition
from worldsweep.envs.base import EnvSpec, NoSettings
from worldsweep.planners.base import Planner, SequencePlanner


class Random(Agent):
    """Uniformly random actions."""

    Settings = NoSettings

    def __init__(self, settings: NoSettings, context: Context) -> None:
        super().__init__(settings, context)
        if type(context.planner) is not Planner:
            raise ValueError("it has no model to plan in; the valid choice is planner=none")

    def policy(self, rows: int, planner: Planner) -> Policy:
        return lambda observation, _: self.context.spec.actions.sample(rows, observation.device)


class OracleSettings(BaseModel, frozen=True):
    action_repeat: int = Field(ge=1, le=1000)


class TrueModel:
    """The environment's own dynamics, as a planner's model."""

    def __init__(self, transition: Transition, repeat: int) -> None:
        self.transition, self.repeat = transition, repeat

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        total = torch.zeros(
            len(state), dtype=torch.promote_types(state.dtype, torch.float32), device=state.device
        )
        ended = torch.zeros_like(total, dtype=torch.bool)
        state = state.clone()  # which a transition may change in place
        for action in actions.repeat_interleave(self.repeat, dim=0):
            state, reward, ends = self.transition(state, action)
            total += reward.masked_fill(ended, 0)
            ended |= ends
        return total


class Oracle(Agent):
    """From the true state: greedy in the exact values where they are known, and else CEM in the truth."""

    Settings = OracleSettings
    privileged = True

    def __init__(self, settings: OracleSettings, context: Context) -> None:
        super().__init__(settings, context)
        assert context.truth is not None
        if context.truth.exact_values(context.truth.state) is not None:
            if type(context.planner) is not Planner or settings.action_repeat > 1:
                raise ValueError(
                    "it is exact here; the valid choice is planner=none with agent.action_repeat=1"
                )
        elif not isinstance(context.planner, SequencePlanner):
            raise ValueError("it acts only by planning; the valid choice is planner=cem")
        self.action_repeat = settings.action_repeat
        self.truth = context.truth

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        super().check(spec, planner)
        if isinstance(planner, SequencePlanner) and planner.averaged:
            raise ValueError(
                "the true dynamics have no views to average; the valid choice is planner.averaged=false"
            )
        if spec.actions != self.context.spec.actions:
            raise ValueError("eval.env changes the actions")

    def policy(self, rows: int, planner: Planner) -> Policy:
        if not isinstance(planner, SequencePlanner):
            return self._greedy
        actions = planner.actions
        model = TrueModel(
            lambda state, action: self.truth.transition(state, actions.from_vectors(action)),
            self.action_repeat,
        )
        plan = planner.no_plan(rows, self.context.compute.device)

        def act(state: Tensor, active: Tensor) -> Tensor:
            nonlocal plan
            plan = planner.plan(model, state, plan)
            return actions.from_vectors(plan[0])

        return act

    def _greedy(self, state: Tensor, active: Tensor) -> Tensor:
        values = self.truth.exact_values(state)
        assert values is not None
        return values.argmax(1)
