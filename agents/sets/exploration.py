"""How a set agent acts while it trains."""

import torch
from torch import Tensor, nn

from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.layers import grid_places
from worldsweep.agents.sets.metrics import REWARDING
from worldsweep.agents.sets.replay import EventCounts
from worldsweep.agents.sets.settings import ExplorationSettings
from worldsweep.agents.sets.simulator import LearnedSimulator
from worldsweep.planners.base import Planner
from worldsweep.planners.softmax import preferences, sample

COUNTERS = 4093  # for each explorer, a prime
ENDING = 1e-3  # the appeal of an action that is expected to end the episode for nothing
CURIOSITY = 10.0


class Exploration(nn.Module):
    tried: Tensor
    disturbed: Tensor

    def __init__(self, settings: ExplorationSettings, rows: int, simulator: LearnedSimulator) -> None:
        super().__init__()
        if settings.policy == "curious" and not simulator.model:
            raise ValueError("agent.exploration.policy=curious needs a model")
        self.settings, self.simulator = settings, simulator
        actions, codes = simulator.actions, len(simulator.encoder.cells.seen)
        # How often each explorer has taken each action in each state, in this episode.
        self.register_buffer("tried", torch.zeros(rows, COUNTERS, actions, dtype=torch.uint8))
        # How often a cell of each kind has changed.
        self.register_buffer("disturbed", torch.zeros(codes, dtype=torch.long))

    def forward(self, planner: Planner, counts: EventCounts | None, codes: Tensor, first: Tensor) -> Tensor:
        settings, simulator, cells = self.settings, self.simulator, self.simulator.encoder.cells
        if settings.policy == "planner":
            return planner.choose(simulator, simulator.start(codes), [{} for _ in codes])
        if settings.policy == "softmax":
            appeal = preferences(simulator.values(simulator.start(codes)), settings.temperature)
        else:
            assert counts
            actions = torch.arange(simulator.actions, device=codes.device).expand(len(codes), -1)
            expected = simulator.transitions(codes, actions)
            worthwhile = ~expected.terminated | (expected.reward > REWARDING)
            appeal = (
                (ENDING + worthwhile + CURIOSITY * counts.rarity(cells.event(expected)) ** 2)
                .log()
                .view_as(actions)
            )
            appeal -= settings.pull * self._remoteness(codes, cells.changed(expected))
        self.tried *= ~first[:, None, None]
        here = torch.arange(len(codes), device=codes.device), cells.identify(codes) % COUNTERS
        action = sample(appeal - settings.restlessness * self.tried[here])
        self.tried[*here, action] = self.tried[*here, action].clamp(max=254) + 1
        return action

    def update(self, steps: Transitions) -> None:
        if self.settings.policy == "curious":
            cells = self.simulator.encoder.cells
            kinds = cells.quiet.take(steps.obs).flatten(1)
            self.disturbed.index_add_(0, kinds.flatten(), cells.changed(steps).flatten().long())

    def _remoteness(self, codes: Tensor, changed: Tensor) -> Tensor:
        """How far each action's changes are from the least disturbed kind of cell: [rows, actions]."""
        counts = self.disturbed[self.simulator.encoder.cells.quiet.take(codes).flatten(1)]
        places = grid_places(codes.shape[1:], codes.device)
        apart = (places[:, None] - places).abs().sum(2)
        others = counts > counts.amin(1, keepdim=True)
        distances = apart.masked_fill(others[:, None], torch.inf).amin(2)
        changed = changed.view(len(codes), -1, len(apart)).float()
        means = (changed @ distances[..., None])[..., 0] / changed.sum(2)  # NaN where nothing changes
        return (means - means.nanmean(1, keepdim=True)).nan_to_num(0).clamp(-1, 1)
