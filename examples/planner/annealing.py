"""Try noisy copies of the best plan so far, and halve the noise in each round."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.base import Model, SequencePlanner


class AnnealingSettings(BaseModel):
    horizon: int = Field(ge=1)
    rounds: int = Field(ge=1)
    candidates: int = Field(ge=2)
    std: float = Field(gt=0)


class Annealing(SequencePlanner):
    Settings = AnnealingSettings

    def __init__(self, settings: AnnealingSettings, actions: Actions | Choices) -> None:
        if not isinstance(actions, Actions):
            raise ValueError("it plans continuous actions; the valid choice is planner=cem")
        super().__init__(settings, actions)

    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        settings, space, rows = self.settings, self.actions, len(state)
        best = torch.cat([previous[1:], torch.zeros_like(previous[:1])])[:, :, None]
        state = state.repeat_interleave(settings.candidates, 0)
        for number in range(settings.rounds):
            noise = torch.randn_like(best.expand(-1, -1, settings.candidates - 1, -1))
            std = settings.std * (space.high - space.low) / 2**number
            candidates = torch.cat([best, space.clip(best + std * noise)], 2)
            returns = model.imagine(state, candidates.flatten(1, 2)).view(rows, -1)
            best = candidates.take_along_dim(returns.argmax(1)[None, :, None, None], 2)
        return best[:, :, 0]
