"""Acting: following episodes with the model's filter, and planning from what it believes."""

import torch
from torch import Tensor

from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.planet.value import QFunction
from worldsweep.agents.planet.views import Views
from worldsweep.envs.base import Actions
from worldsweep.planners.base import Planner, SequencePlanner
from worldsweep.planners.cem import Cem


class Controller:
    """One episode in each row, and a belief for each of its views."""

    def __init__(self, model: WorldModel, value: QFunction | None, planner: Planner, rows: int) -> None:
        assert isinstance(planner, SequencePlanner)
        self.model, self.value, self.planner = model, value, planner
        self.views = Views(
            model.augmentation, planner.actions, planner.averaged or model.settings.value.averaged
        )
        self.last_state = model.blank_state(len(self.views) * rows)
        self.last_plan = planner.no_plan(rows, self.last_state.device)
        self.last_action = self.last_plan[0].clone()
        # On a CPU the model's own recordings are enough. Another planner may plan with more than torch.
        whole = type(planner) is Cem and not self.last_state.is_cpu
        self.decide = model.compute.recorded(self._decide) if whole else self._decide

    @torch.no_grad()
    def __call__(self, frame: Tensor, exploring: bool = False) -> Tensor:
        self.last_state, self.last_plan = self.decide(
            self.last_state, self.last_plan, self.last_action, self.views.inputs(frame[None])
        )
        space, settings = self.planner.actions, self.model.settings
        if isinstance(space, Actions):
            action = space.clip(
                self.last_plan[0] + exploring * settings.action_noise * torch.randn_like(self.last_action)
            )
        else:
            action = space.with_noise(
                space.from_vectors(self.last_plan[0]), exploring * settings.epsilon_greedy
            )
        self.last_action = space.to_vectors(action)
        return action

    def _decide(self, state: Tensor, plan: Tensor, action: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        first, action = ~state.any(dim=1, keepdim=True), self.views.actions(action[None])
        embedding = self.model.embed(inputs)
        origin = state = self.model.filter(state, action, embedding)[0]
        if self.model.settings.start_at_rest:
            # One frame shows no motion, and the model would guess a speed typical of its data.
            origin = self.model.filter(origin, action, embedding)[0].where(first, origin)
        return state, self.planner.plan(
            self, origin.unflatten(0, (len(self.views), -1)).transpose(0, 1), plan
        )

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The planner's model, from `state` [rows, views, state]. Q values the last action (equation 29)."""
        state, actions = state.transpose(0, 1).flatten(0, 1), self.views.actions(actions)
        alike = self.planner.alike
        if not self.value:
            return self.views.mean(self.model.imagine(state, actions, alike)[1].sum(0))
        weights = self.value.settings.discount ** torch.arange(len(actions), device=state.device)
        state, rewards, going = self.model.imagine(state, actions[:-1], alike)
        gains = self.views.mean(weights[:-1] @ rewards, averaged=self.planner.averaged)
        return gains + weights[-1] * self.views.mean(going * self.value(state, actions[-1]))

    def forget(self, which: Tensor) -> None:
        self.last_state = self.last_state.masked_fill(which.repeat(len(self.views))[:, None], 0)
        self.last_plan, self.last_action = (
            memory.masked_fill(which[:, None], 0) for memory in (self.last_plan, self.last_action)
        )
