"""Model predictive path integral control, as TD-MPC2 has it (Hansen et al. 2024), for a batch of states."""

from typing import Self

import torch
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.base import GuidedModel, Model, SequencePlanner
from worldsweep.planners.softmax import sample

MANY_DIMENSIONS, MORE_ITERATIONS = 20, 2


class MppiSettings(BaseModel, frozen=True):
    horizon: int = Field(ge=1, le=1000)
    iterations: int = Field(ge=1, le=1000)
    candidates: int = Field(ge=2, le=100_000)
    proposals: int = Field(ge=0)
    elites: int = Field(ge=1)
    temperature: float = Field(gt=0, allow_inf_nan=False)
    min_std: float = Field(ge=0)
    max_std: float = Field(gt=0, allow_inf_nan=False)
    policy_share: float = Field(ge=0, le=1)
    drawn: bool

    @model_validator(mode="after")
    def _within_bounds(self) -> Self:
        if max(self.elites, self.proposals) > self.candidates:
            raise ValueError(f"neither elites nor proposals may exceed candidates ({self.candidates})")
        if self.min_std > self.max_std:
            raise ValueError("min_std must not exceed max_std")
        return self


class Mppi(SequencePlanner):
    """It refits a Gaussian to the best candidates, weighted by their returns. Some come from the policy."""

    Settings = MppiSettings
    settings: MppiSettings
    actions: Actions

    def __init__(self, settings: MppiSettings, actions: Actions | Choices) -> None:
        if not isinstance(actions, Actions):
            raise ValueError("it plans continuous actions; the valid choice is planner=cem")
        super().__init__(settings, actions)
        self.alike = settings.candidates
        self.iterations = settings.iterations + MORE_ITERATIONS * (actions.size >= MANY_DIMENSIONS)

    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        return self._search(model, state, previous)[0]

    def plan_exploring(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        plan, std = self._search(model, state, previous)
        return torch.cat([self.actions.clip(plan[:1] + std[:1] * torch.randn_like(std[:1])), plan[1:]])

    def _search(self, model: Model, state: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """The plan and its deviation. Inside, actions are [horizon, rows, candidates, action]."""
        settings, space = self.settings, self.actions
        (horizon, rows, size), radius = previous.shape, space.radius
        mean = torch.cat([previous[1:], torch.zeros_like(previous[:1])])[:, :, None]
        std, proposed = torch.full_like(mean, settings.max_std * radius), mean[:, :, :0]
        if settings.proposals and isinstance(model, GuidedModel):
            proposed = model.propose(state.repeat_interleave(settings.proposals, 0), horizon)
            proposed = proposed.unflatten(1, (rows, -1))
            mean = mean.lerp(proposed.mean(2, keepdim=True), settings.policy_share)
        state = state.repeat_interleave(settings.candidates, 0)
        for _ in range(self.iterations):
            noise = torch.randn(
                horizon, rows, settings.candidates - proposed.shape[2], size, device=mean.device
            )
            candidates = torch.cat([proposed, space.clip(mean + std * noise)], 2)
            returns = model.imagine(state, candidates.flatten(1, 2)).view(rows, -1).float()
            returns, best = returns.topk(settings.elites, dim=1)
            elites = candidates.take_along_dim(best[None, :, :, None], dim=2)
            weights = (settings.temperature * returns).softmax(1)[..., None]
            mean = (weights * elites).sum(2, keepdim=True)
            std = (weights * (elites - mean).square()).sum(2, keepdim=True).sqrt()
            std = std.clamp(settings.min_std * radius, settings.max_std * radius)
        if settings.drawn:
            chosen = sample(settings.temperature * returns)[None, :, None, None]
            mean = torch.cat([elites[:1].take_along_dim(chosen, dim=2), mean[1:]])
        return mean[:, :, 0], std[:, :, 0]
