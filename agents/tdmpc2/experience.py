"""When TD-MPC2 acts at random and when it learns, and the batches that it learns from."""

import math

import torch
from torch import Tensor

from worldsweep.agents.base import Context
from worldsweep.agents.common.replay import Batch, SequenceReplay
from worldsweep.agents.tdmpc2.settings import Tdmpc2Settings
from worldsweep.augment.base import Augmentation

SEED_EPISODES, SEED_DECISIONS = 5, (1000, 5000)  # and the least and the most decisions that they may take


class Experience:
    """The replay holds single frames, which are stacked as they are drawn."""

    def __init__(self, settings: Tdmpc2Settings, context: Context) -> None:
        spec, repeat = context.spec, settings.action_repeat
        self.settings, self.augmentation = settings, context.augmentation
        self.stack = 1 if spec.sight == "vectors" else settings.vision.stack
        self.episode = math.ceil(spec.horizon / repeat)  # decisions
        usual = repeat * min(max(SEED_EPISODES * self.episode, SEED_DECISIONS[0]), SEED_DECISIONS[1])
        self.seed_steps, stretch = settings.seed_steps or usual, settings.stretch or self.episode
        least = settings.explorers * repeat * max(min(stretch, self.episode), settings.horizon)
        if self.episode < settings.horizon:
            raise ValueError(
                f"agent.horizon is {settings.horizon}, and an episode has {self.episode} decisions"
            )
        if self.seed_steps < least:
            raise ValueError(f"agent.seed_steps must be at least {least}, or the replay would still be empty")
        if context.steps < self.seed_steps + settings.explorers:
            raise ValueError(
                f"steps={context.steps} ends before learning starts, after agent.seed_steps={self.seed_steps}"
            )
        chunk, decisions = settings.horizon + self.stack, context.steps // repeat
        if settings.capacity < (least := 2 * (stretch + chunk)):
            raise ValueError(f"agent.capacity must be at least {least} observations")
        expected = decisions + chunk * math.ceil(decisions / stretch + decisions / self.episode)
        self.replay = SequenceReplay(
            spec,
            settings.explorers,
            chunk,
            stretch,
            settings.capacity,
            expected,
            context.compute.device,
            padding=self.stack - 1,
        )

    def updates_due(self, step: int) -> int:
        if step < self.seed_steps:
            return 0
        repeat, settings = self.settings.action_repeat, self.settings
        at_once = settings.seed_updates or math.ceil(self.seed_steps / repeat)
        return at_once + int((step - self.seed_steps) / repeat * settings.updates_per_decision)

    def sample(self) -> Batch:
        """Augmented slices of `horizon` + 1 observations."""
        batch, history = self.replay.sample(self.settings.batch_size), self.stack - 1
        frames, actions = batch.observations, batch.actions
        if not self.augmentation.independent:
            frames, _, actions = self.augmentation(frames, actions)
        stacks = torch.stack([frames[age : len(frames) - history + age] for age in range(self.stack)])
        if self.augmentation.independent:
            stacks = each_augmented(self.augmentation, stacks.flatten(1, 2), actions).unflatten(
                1, stacks.shape[1:3]
            )
        others = (actions, batch.rewards, batch.is_first, batch.is_terminal)
        return Batch(torch.cat([*stacks], 2), *(each[history:] for each in others))


def each_augmented(augmentation: Augmentation, stacks: Tensor, actions: Tensor) -> Tensor:
    """One draw for each of `stacks` [frames, rows, ...]. Of `actions` it takes only the size."""
    return augmentation(stacks, actions.new_zeros(*stacks.shape[:2], actions.shape[-1])).inputs
