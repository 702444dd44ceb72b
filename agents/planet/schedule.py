"""When PlaNet acts at random, when it plans, and when it learns."""

import math

from worldsweep.agents.base import Context
from worldsweep.agents.planet.settings import PlanetSettings

MAX_EXPLORERS = 50


class Schedule:
    """With `data=random`, the thesis's: gather every episode at random, then train.

    With `data=collect`, Hafner's loop: after the seed episodes, rounds of updates alternate with
    steps that the planner takes. The last round follows the last step.
    """

    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        self.settings, self.steps = settings, context.steps
        steps, horizon, ends = context.steps, context.spec.horizon, settings.learns_ends(context.spec)
        repeat, chunk = settings.action_repeat, settings.chunk_length
        self.frames = math.ceil(min(horizon, steps) / repeat) + 1  # of the longest episode
        if self.frames < chunk and not ends:
            raise ValueError(
                f"agent.chunk_length is {chunk}, but with steps={steps} and "
                f"agent.action_repeat={repeat} no episode has more than {self.frames} frames"
            )
        self.explorers = settings.explorers
        self.seed_steps = self.random_steps = min(
            steps, settings.seed_steps or settings.seed_episodes * horizon
        )
        self.stretch = math.ceil(
            min(settings.round_steps, horizon) / repeat
        )  # decisions that are stored at once
        if settings.data == "random":
            self.seed_steps, self.random_steps, self.stretch = steps, steps, horizon
            if steps % horizon == 0 and not ends and settings.explorers == 1:
                self.explorers = max(n for n in range(1, MAX_EXPLORERS + 1) if steps // horizon % n == 0)
        elif context.pretrained:  # the replay must show what it can already do, or the model would forget it
            self.random_steps //= 2
        stretches = math.ceil((chunk - 1) / self.stretch) * self.stretch  # decisions, until one is stored
        least = (chunk - 1) * repeat if ends else min(stretches * repeat, horizon, steps)
        if self.seed_steps < (least := least * settings.explorers):
            raise ValueError(
                f"its {self.seed_steps} random steps do not fill a chunk of {chunk} "
                f"frames; steps and agent.seed_steps must be at least {least}"
            )
        if settings.capacity < (least := 2 * (self.stretch + chunk)):
            raise ValueError(f"agent.capacity must be at least {least} frames")

    def updates_due(self, step: int) -> int:
        if step < self.seed_steps:
            return 0
        if step >= self.steps:
            return self.settings.updates
        round_start = step - (step - self.seed_steps) % self.settings.round_steps
        return self.settings.early_updates * round_start // self.steps
