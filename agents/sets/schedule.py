"""When a set agent acts at random, and when each of its parts learns."""

from worldsweep.agents.base import Context
from worldsweep.agents.sets.settings import ModelSettings, SetSettings


class Schedule:
    """WM-CP has a first stage of random steps, in which the model learns alone. The others have none."""

    def __init__(self, settings: SetSettings, context: Context, model: ModelSettings | None) -> None:
        self.settings, self.steps = settings, context.steps
        updates = self.updates_due(self.steps)
        if updates < (model.every if model else 1) or self.steps < settings.exploration.explorers:
            raise ValueError(
                f"steps={self.steps} ends before learning starts, after agent.warm_up={settings.warm_up}"
            )
        self.first_stage = int(self.steps * model.first_share) if model else 0
        self.value_updates = range(self.updates_due(self.first_stage), updates)
        self.model_updates = range(self.value_updates.start if self.first_stage else updates)
        # A trained agent fills its replay with what it can already do, or it would forget that.
        self.random_steps = max(self.first_stage, settings.warm_up // (2 if context.pretrained else 1))
        # A curious explorer seeks out the model's mistakes, so it always pays to note them at once.
        self.screening = bool(model and model.screening) or settings.exploration.policy == "curious"

    def updates_due(self, step: int) -> int:
        return max(0, step - self.settings.warm_up) // self.settings.update_every

    def epsilon(self, step: int) -> float:
        """The share of actions that are random."""
        final, share = self.settings.exploration.epsilon_final, self.settings.exploration.epsilon_share
        left = max(1 - (step - self.first_stage) / self.steps / share, 0) if share else 0
        return 1.0 if step < self.random_steps else final + (1 - final) * left

    def screens(self, step: int) -> bool:
        """Whether the model's surprise at a new step is measured as it arrives."""
        return self.screening and self.settings.warm_up < step <= (self.first_stage or self.steps)
