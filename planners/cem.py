"""The cross-entropy method (Hafner et al. 2019, Algorithm 2), for a batch of states at once."""

from typing import Self

import torch
from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.base import Model, SequencePlanner

# Imagined states in one call of the model on a CPU. More than this and they fall out of the cache.
CPU_BATCH = 2048
STRAY = 0.5  # added to the probabilities of discrete actions, shared among them, so that none is ruled out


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


class Cem(SequencePlanner):
    """It refits a Gaussian to the best candidates; or, for discrete actions, each step's probabilities."""

    Settings = CemSettings
    settings: CemSettings

    def __init__(self, settings: CemSettings, actions: Actions | Choices) -> None:
        super().__init__(settings, actions)
        self.averaged, self.alike = settings.averaged, settings.candidates if settings.shared_noise else 1

    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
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
            candidates = self._candidates(mean, std, noise)
            returns = model.imagine(state, candidates.flatten(1, 2)).view(rows, settings.candidates)
            best = returns.topk(settings.elites, dim=1).indices
            elites = candidates.take_along_dim(best[None, :, :, None], dim=2)
            mean = elites.mean(2, keepdim=True)
            std = (elites - mean).abs().sum(2, keepdim=True) / (settings.elites - 1)
        return mean[:, :, 0]

    def _candidates(self, mean: Tensor, std: Tensor, noise: Tensor) -> Tensor:
        if isinstance(self.actions, Actions):
            return self.actions.clip(mean + std * noise)
        gumbel = -(-torch.special.log_ndtr(noise)).log()
        return self.actions.to_vectors(((mean + STRAY / self.actions.count).log() + gumbel).argmax(-1))
