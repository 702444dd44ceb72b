"""How a set agent acts while it trains."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from worldsweep.agents.sets.cells import Cells, Transitions
from worldsweep.agents.sets.imagination import Imagination
from worldsweep.agents.sets.layers import grid_places
from worldsweep.agents.sets.replay import Rarity
from worldsweep.agents.sets.settings import ExplorationSettings
from worldsweep.planners.base import Planner
from worldsweep.planners.softmax import preferences, sample

COUNTERS = 4093  # for each explorer, a prime
ENDING = 1e-3  # the appeal of an action that is expected to end the episode for nothing
CURIOSITY = 10.0


class Exploration(nn.Module):
    tried: Tensor
    disturbed: Tensor

    def __init__(self, settings: ExplorationSettings, rows: int, actions: int, codes: int) -> None:
        super().__init__()
        self.settings = settings
        # How often each explorer has taken each action in each state, in this episode.
        self.register_buffer("tried", torch.zeros(rows, COUNTERS, actions, dtype=torch.uint8))
        # How often a cell of each kind has changed.
        self.register_buffer("disturbed", torch.zeros(codes, dtype=torch.long))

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
            appeal = (
                (ENDING + worthwhile + CURIOSITY * rarity(cells.event(expected)) ** 2).log().view_as(actions)
            )
            appeal -= settings.pull * self._remoteness(cells, codes, cells.changed(expected))
        self.tried *= ~first[:, None, None]
        here = torch.arange(len(codes), device=codes.device), cells.identify(codes) % COUNTERS
        action = sample(appeal - settings.restlessness * self.tried[here])
        self.tried[*here, action] = self.tried[*here, action].clamp(max=254) + 1
        return action

    def watch(self, cells: Cells, steps: Transitions) -> None:
        if self.settings.policy == "curious":
            kinds = cells.quiet.take(steps.before).flatten(1)
            self.disturbed.index_add_(0, kinds.flatten(), cells.changed(steps).flatten().long())

    def _remoteness(self, cells: Cells, codes: Tensor, changed: Tensor) -> Tensor:
        """How far each action's changes are from the least disturbed kind of cell: [rows, actions]."""
        counts = self.disturbed[cells.quiet.take(codes).flatten(1)]
        apart = _distances(*codes.shape[1:], codes.device)
        others = counts > counts.amin(1, keepdim=True)
        distances = apart.masked_fill(others[:, None], torch.inf).amin(2)
        changed = changed.view(len(codes), -1, len(apart)).float()
        means = (changed @ distances[..., None])[..., 0] / changed.sum(2)  # NaN where nothing changes
        return (means - means.nanmean(1, keepdim=True)).nan_to_num(0).clamp(-1, 1)


@lru_cache
def _distances(width: int, height: int, device: torch.device) -> Tensor:
    places = grid_places(width, height, device)[0]
    return torch.cdist(places, places, p=1)
