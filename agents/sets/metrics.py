"""How well a set agent's model predicts."""

import torch
from torch import Tensor

from worldsweep.agents.sets.simulator import LearnedSimulator

REWARDING = 0.25  # a predicted reward above this is a promise


def accuracy(
    simulator: LearnedSimulator, codes: Tensor, truth: tuple[Tensor, Tensor, Tensor]
) -> dict[str, Tensor]:
    """Which predictions are right. The true next codes, rewards and endings have a row for each action."""
    next_codes, reward, terminated = truth
    actions = torch.arange(simulator.actions, device=codes.device).expand(len(codes), -1)
    expected = simulator.transitions(codes, actions)
    right = (expected.reward - reward).abs() < reward.abs() / 2
    verdicts = {
        "termination_recall": expected.terminated[terminated],
        "termination_precision": terminated[expected.terminated],
        "reward_recall": right[reward != 0],
        "reward_precision": right[expected.reward > REWARDING],
    }
    if simulator.encoder.has_cells:
        verdicts["next_state"] = ~simulator.encoder.cells.changed(expected._replace(obs=next_codes)).any(1)
    return verdicts
