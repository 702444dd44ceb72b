"""How a set agent acts while it trains."""

import torch
from torch import Tensor, nn

from worldsweep.agents.sets.imagination import Imagination
from worldsweep.agents.sets.replay import Rarity
from worldsweep.agents.sets.settings import ExplorationSettings
from worldsweep.planners.base import Planner
from worldsweep.planners.softmax import preferences, sample

COUNTERS = 4093  # for each explorer, a prime
ENDING = 1e-3  # the appeal of an action that is expected to end the episode for nothing
CURIOSITY = 10.0


class Exploration(nn.Module):
    tried: Tensor

    def __init__(self, settings: ExplorationSettings, rows: int, actions: int) -> None:
        super().__init__()
        self.settings = settings
        # How often each explorer has taken each action in each state, in this episode.
        self.register_buffer("tried", torch.zeros(rows, COUNTERS, actions, dtype=torch.uint8))

    def epsilon(self, progress: float) -> float:
        """`progress` is the share of the steps since ε began to fall, and negative before."""
        settings = self.settings
        left = max(1 - progress / settings.epsilon_share, 0) if settings.epsilon_share else 0
        return 1.0 if progress < 0 else settings.epsilon_final + (1 - settings.epsilon_final) * left

    def forward(
        self, mind: Imagination, planner: Planner, rarity: Rarity | None, codes: Tensor, first: Tensor
    ) -> Tensor:
        settings, cells = self.settings, mind.encoder.cells
        if settings.policy == "planner":
            return planner.choose(mind, mind.start(codes), [{} for _ in codes])
        if settings.policy == "softmax":
            appeal = preferences(mind.values(mind.start(codes)), settings.temperature)
        else:
            assert rarity
            actions = torch.arange(mind.actions, device=codes.device).expand(len(codes), -1)
            expected = mind.transitions(codes, actions)
            worthwhile = ~expected.terminated | (expected.reward > 0.25)
            appeal = (ENDING + worthwhile + CURIOSITY * rarity(cells.event(expected)) ** 2).log().view_as(actions)
        self.tried[first] = 0
        here = torch.arange(len(codes), device=codes.device), cells.identify(codes) % COUNTERS
        action = sample(appeal - settings.restlessness * self.tried[here])
        self.tried[*here, action] = self.tried[*here, action].clamp(max=254) + 1
        return action


def with_noise(action: Tensor, count: int, epsilon: float) -> Tensor:
    chance = torch.rand(len(action), device=action.device)
    return torch.randint_like(action, count).where(chance < epsilon, action)
