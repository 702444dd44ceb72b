"""Model predictive path integral control: average noisy copies of the last plan, by how well they do."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.base import Model, SequencePlanner


class MppiSettings(BaseModel):
    horizon: int = Field(ge=1)
    candidates: int = Field(ge=2)
    std: float = Field(gt=0)
    temperature: float = Field(gt=0)


class Mppi(SequencePlanner):
    Settings = MppiSettings

    def __init__(self, settings: MppiSettings, actions: Actions | Choices) -> None:
        if not isinstance(actions, Actions):
            raise ValueError("it plans continuous actions; the valid choice is planner=cem")
        super().__init__(settings, actions)

    def plan(self, model: Model, state: Tensor, previous: Tensor) -> Tensor:
        settings, space = self.settings, self.actions
        mean = torch.cat([previous[1:], torch.zeros_like(previous[:1])])[:, :, None]
        noise = torch.randn_like(mean.expand(-1, -1, settings.candidates, -1))
        candidates = space.clip(mean + settings.std * (space.high - space.low) * noise)
        returns = model.imagine(state.repeat_interleave(settings.candidates, 0), candidates.flatten(1, 2))
        returns = returns.view(len(state), settings.candidates).float()
        weights = (returns / (settings.temperature * returns.std(1, keepdim=True) + 1e-6)).softmax(1)
        return space.clip((candidates * weights[..., None]).sum(2))
