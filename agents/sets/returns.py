"""Rewards on the scale of the atoms, which span 0 to 1."""

import math

import numpy as np
from torch import Tensor

from worldsweep.agents.base import Unsuited
from worldsweep.envs.base import Outcome

SLACK = 0.01


class Returns:
    """A return outside the range would be clipped, and the agent would quietly learn another task."""

    def __init__(self, low: float, high: float, discount: float, rows: int) -> None:
        self.low, self.high, self.discount = low, high, discount
        self.recent = np.zeros(rows)  # each episode's rewards, discounted backwards from now
        self.least = self.most = 0.0

    def scaled(self, outcome: Outcome) -> Tensor:
        self._watch(outcome)
        return self.rescaled(outcome.reward, outcome.terminated)

    def rescaled(self, reward: Tensor, terminated: Tensor) -> Tensor:
        """Rewards whose discounted sum is (the return − low) / (high − low)."""
        if (self.low, self.high) == (0, 1):
            return reward
        return (reward - self.low * (1 - self.discount * ~terminated)) / (self.high - self.low)

    def _watch(self, outcome: Outcome) -> None:
        reward = outcome.reward.cpu().numpy()
        if not reward.any() and not self.recent.any():
            return
        self.recent = self.discount * self.recent + reward
        self.least, self.most = min(self.least, reward.min()), max(self.most, reward.max())
        slack = SLACK * (self.high - self.low)
        if self.recent.min() < self.low - slack or self.recent.max() > self.high + slack:
            low = math.floor(round(self.least / (1 - self.discount), 3))
            high = math.ceil(round(self.most / (1 - self.discount), 3))
            raise Unsuited(
                f"discounted returns here go beyond agent.returns=[{self.low:g},{self.high:g}]. "
                f"The rewards so far would fit 'agent.returns=[{low},{high}]'"
            )
        self.recent[(outcome.terminated | outcome.truncated).cpu().numpy()] = 0
