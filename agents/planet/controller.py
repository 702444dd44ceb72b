"""Acting: following episodes with the model's posterior, and planning from the state that it gives."""

import torch
from torch import Tensor

from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.planet.value import QFunction
from worldsweep.agents.planet.views import Views
from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Actions
from worldsweep.planners.base import Planner, SequencePlanner


class Controller:
    """It plays one episode in each row, and keeps a state for each of that episode's views."""

    def __init__(
        self, model: WorldModel, q: QFunction | None, augmentation: Augmentation, planner: Planner, rows: int
    ) -> None:
        assert isinstance(planner, SequencePlanner)
        self.model, self.q, self.planner = model, q, planner
        self.views = Views(augmentation, planner.actions, planner.averaged or model.settings.value.averaged)
        state = model.rssm.initial_state(len(self.views) * rows)
        plan = planner.no_plan(rows, state.device)
        self.memory = [state, plan, plan[0].clone()]  # the last state, plan and action

    def reset(self, which: Tensor) -> None:
        state, *others = self.memory
        self.memory = [
            state.masked_fill(which.repeat(len(self.views))[:, None], 0),
            *(each.masked_fill(which[:, None], 0) for each in others),
        ]

    @torch.no_grad()
    def __call__(self, observation: Tensor, exploring: bool = False) -> Tensor:
        state, plan = self.decide(self.views.inputs(observation[None]), *self.memory)
        space, settings = self.planner.actions, self.model.settings
        if isinstance(space, Actions):
            action = space.clip(plan[0] + exploring * settings.action_noise * torch.randn_like(plan[0]))
        else:
            action = space.with_noise(space.from_vectors(plan[0]), exploring * settings.epsilon_greedy)
        self.memory = [state, plan, space.to_vectors(action)]
        return action

    def decide(self, inputs: Tensor, state: Tensor, plan: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        is_first, action = ~state.any(dim=1, keepdim=True), self.views.actions(action[None])
        embedding = self.model.embed(inputs)
        start = state = self.model.observe(state, action, embedding)[0]
        if self.model.settings.start_at_rest:
            # One frame shows no motion, and the model would guess a speed typical of its data.
            start = self.model.observe(start, action, embedding)[0].where(is_first, start)
        return state, self.planner.plan(self, start.unflatten(0, (len(self.views), -1)).transpose(0, 1), plan)

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The planner's model, from `state` [rows, views, state]. Q values the last action (equation 29)."""
        state, actions = state.transpose(0, 1).flatten(0, 1), self.views.actions(actions)
        alike = self.planner.alike
        if not self.q:
            return self.views.mean(self.model.imagine(state, actions, alike)[1].sum(0))
        discounts = self.q.settings.discount ** torch.arange(len(actions), device=state.device)
        state, rewards, continues = self.model.imagine(state, actions[:-1], alike)
        returns = self.views.mean(discounts[:-1] @ rewards, averaged=self.planner.averaged)
        return returns + discounts[-1] * self.views.mean(continues * self.q(state, actions[-1]))
