"""The cross-entropy method (Hafner et al. 2019, Algorithm 2), for a batch of states at once."""

from typing import Self

import torch
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.base import Model, Planner

# Imagined states in one call of the model on a CPU. More than this and they fall out of the cache.
CPU_BATCH = 2048


class CemSettings(BaseModel, frozen=True):
    horizon: int = Field(ge=1, le=1000)
    iterations: int = Field(ge=1, le=1000)
    candidates: int = Field(ge=2, le=100_000)
    elites: int = Field(ge=2)
    initial_std: float = Field(gt=0, allow_inf_nan=False)
    warm_start: bool
    averaged: bool = False
    shared_noise: bool = False

    @model_validator(mode="after")
    def _elites_are_candidates(self) -> Self:
        if self.elites > self.candidates:
            raise ValueError(f"elites ({self.elites}) must not exceed candidates ({self.candidates})")
        return self


class Cem(Planner):
    """A plan is [horizon, rows, action]. Its first step is the action to take, and zeros are no plan."""

    Settings = CemSettings
    actions: Actions

    def __init__(self, settings: CemSettings, actions: Actions | Choices) -> None:
        if not isinstance(actions, Actions):
            raise ValueError(
                "CEM plans continuous actions; valid choices: env=pendulum, or an agent such as cp"
            )
        super().__init__(settings, actions)

    settings: CemSettings

    def no_plan(self, rows: int, device: torch.device) -> Tensor:
        return torch.zeros(self.settings.horizon, rows, self.actions.size, device=device)

    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        """Plan from `state` [rows, ...], given the plan made one step before."""
        settings = self.settings
        mean = torch.zeros_like(previous)
        if settings.warm_start:
            mean[:-1] = previous[1:]
        rows = max(1, CPU_BATCH // settings.candidates) if state.is_cpu else len(state)
        groups = zip(state.split(rows), mean.split(rows, dim=1), strict=True)
        return torch.cat([self._search(model, *group) for group in groups], dim=1)

    def _search(self, model: Model, state: Tensor, mean: Tensor) -> Tensor:
        settings = self.settings
        horizon, rows, size = mean.shape
        state = state.repeat_interleave(settings.candidates, dim=0)
        mean = mean[:, :, None]
        std = torch.full_like(mean, settings.initial_std)
        for _ in range(settings.iterations):
            noise = torch.randn(horizon, rows, settings.candidates, size, device=mean.device)
            if settings.warm_start:
                noise[:, :, 0].zero_()  # the plan so far competes too, so that a good one is not lost
            candidates = self.actions.clip(mean + std * noise)
            returns = model.imagine(state, candidates.flatten(1, 2)).view(rows, settings.candidates)
            best = returns.topk(settings.elites, dim=1).indices
            elites = candidates.take_along_dim(best[None, :, :, None], dim=2)
            mean = elites.mean(2, keepdim=True)
            std = (elites - mean).abs().sum(2, keepdim=True) / (settings.elites - 1)
        return mean[:, :, 0]
