"""A replay of single transitions, and counts of what has happened in them."""

import torch
from torch import Tensor, nn

from worldsweep.agents.common.ring import Ring
from worldsweep.agents.sets.cells import Transitions

EVENTS = 65_521  # counters, a prime


class Replay(Ring):
    """It takes two bytes for each cell of a grid of `shape`."""

    def __init__(self, capacity: int, shape: tuple[int, ...], device: torch.device) -> None:
        grid, self.shape = (shape, torch.int16), shape
        columns = [grid, ((), torch.int16), ((), torch.float32), ((), torch.bool), grid]
        super().__init__(dict(zip(Transitions._fields, columns, strict=True)), capacity, device)

    def store(self, steps: Transitions) -> Tensor:
        return self.add(steps._asdict())

    def transitions(self, slots: Tensor) -> Transitions:
        obs, action, reward, terminated, next_obs = self[slots].values()
        return Transitions(obs.long(), action.long(), reward, terminated, next_obs.long())


class EventCounts(nn.Module):
    """How often each kind of event has happened."""

    counts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(EVENTS))

    def add(self, events: Tensor) -> None:
        self.counts.index_add_(0, events % EVENTS, torch.ones_like(events, dtype=torch.float32))

    def rarity(self, events: Tensor) -> Tensor:
        return 1 / (1 + self.counts[events % EVENTS])
