"""Dyna (Sutton 1991): imagined transitions for Q-learning."""

from collections.abc import Callable

import torch
from torch import Tensor

from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.replay import Replay

SCOUTED = 1024  # states and actions that are kept to imagine from


class Dyna:
    """It starts from the replay's states with random actions, or else from what its `scouts` did.

    Scouts are further explorers, whose steps are not counted and whose outcomes are never seen.
    """

    def __init__(
        self, simulate: Callable[[Tensor, Tensor], Transitions], replay: Replay, actions: int, scouts: int
    ) -> None:
        self.simulate, self.actions, self.scouts = simulate, actions, scouts
        self.starts = Replay(max(SCOUTED, scouts), replay.shape, replay.device) if scouts else replay

    def take_scouts(self, steps: Transitions) -> Transitions:
        """Keeps the starts of the last rows, and gives the other rows."""
        if not self.scouts:
            return steps
        start, action = steps.obs[-self.scouts :], steps.action[-self.scouts :]
        self.starts.store(Transitions(start, action, action * 0, action * 0, start))
        return Transitions(*(column[: -self.scouts] for column in steps))

    @torch.no_grad()
    def imagine(self, rows: int) -> Transitions:
        starts = self.starts.transitions(self.starts.sample_slots(rows))
        action = starts.action if self.scouts else torch.randint_like(starts.action, self.actions)
        return self.simulate(starts.obs, action)
