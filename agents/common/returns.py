"""Putting returns on a scale that does not depend on the task."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from worldsweep.agents.base import Unsuited
from worldsweep.envs.base import Outcome

SLACK = 1e-4  # of the range, for rounding
LONGEST = 2000  # steps of a return that are followed


class PercentileScale(nn.Module):
    """A moving average of the range from the 5th to the 95th percentile, which counts as at least 1."""

    value: Tensor

    def __init__(self, rate: float = 0.01) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("value", torch.ones(()))

    @torch.no_grad()
    def update(self, values: Tensor) -> Tensor:
        """From two or more `values` [rows]. torch's quantile would wait for the device."""
        ordered, places = values.sort().values, (share * (len(values) - 1) for share in (0.05, 0.95))
        low, high = (ordered[int(place)].lerp(ordered[int(place) + 1], place % 1) for place in places)
        return self.value.lerp_((high - low).clamp(min=1), self.rate).clone()


class ReturnRange:
    """Maps returns to a two-hot distribution's atoms, which span 0 to 1.

    A return outside the range would be clipped, and the agent would quietly learn another task.
    """

    def __init__(self, low: float, high: float, discount: float, rows: int) -> None:
        self.low, self.high, self.discount = low, high, discount
        window = min(math.ceil(math.log(0.01) / math.log(discount)), LONGEST)
        self.weights = discount ** np.arange(window)
        self.recent = np.zeros((rows, window))  # the returns so far from the latest step, the one before, ...
        self.age = np.zeros((rows, 1), int)
        self.least = self.most = 0.0

    def scaled(self, outcome: Outcome) -> Tensor:
        self._watch(outcome)
        return self.rescaled(outcome.reward, outcome.terminated)

    def rescaled(self, reward: Tensor, terminated: Tensor) -> Tensor:
        """Rewards whose discounted sum is (the return − low) / (high − low)."""
        if (self.low, self.high) == (0, 1):
            return reward
        return (reward - self.low * (1 - self.discount * ~terminated)) / (self.high - self.low)

    def unscaled(self, reward: Tensor, terminated: Tensor) -> Tensor:
        return reward * (self.high - self.low) + self.low * (1 - self.discount * ~terminated)

    def _watch(self, outcome: Outcome) -> None:
        reward, ended = outcome.reward.numpy(), (outcome.terminated | outcome.truncated).numpy()
        self.recent[:, 1:], self.recent[:, 0] = self.recent[:, :-1], 0
        self.age += 1
        if reward.any():
            self.recent += reward[:, None] * self.weights * (np.arange(len(self.weights)) < self.age)
            self._check(reward)
        self.recent[ended], self.age[ended] = 0, 0

    def _check(self, reward: NDArray[np.float32]) -> None:
        self.least, self.most = min(self.least, reward.min()), max(self.most, reward.max())
        slack = SLACK * (self.high - self.low)
        if self.recent.min() < self.low - slack or self.recent.max() > self.high + slack:
            low = math.floor(round(self.least / (1 - self.discount), 3))
            high = math.ceil(round(self.most / (1 - self.discount), 3))
            raise Unsuited(
                f"discounted returns here go beyond agent.returns=[{self.low:g},{self.high:g}]. "
                f"The rewards so far would fit 'agent.returns=[{low},{high}]'"
            )
