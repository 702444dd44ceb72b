"""Acting at random in proportion to Q, with no model: the control for what a search's noise is worth."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.planners.base import DiscretePlanner, Notes, Simulator


class SoftmaxSettings(BaseModel, frozen=True):
    temperature: float = Field(default=0.05, gt=0, allow_inf_nan=False)


class Softmax(DiscretePlanner):
    """Over log Q, so that the choice is as sharp far from a discounted reward as near it."""

    Settings = SoftmaxSettings

    def choose(self, simulator: Simulator, state: Tensor, notes: list[Notes]) -> Tensor:
        return sample(preferences(simulator.values(state), self.settings.temperature))


def preferences(values: Tensor, temperature: float) -> Tensor:
    return values.clamp(min=1e-12).log() / temperature


def sample(logits: Tensor) -> Tensor:
    """From the softmax of each row. Unlike torch.multinomial, this does not wait for the device."""
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(1)
