"""An environment whose every frame says where it came from, and agents that misbehave on cue."""

import os
import signal
import time
from pathlib import Path

import torch
from pydantic import BaseModel

from worldsweep.agents.base import Learner
from worldsweep.envs.base import Actions, Environment, EnvSpec


class CountingSettings(BaseModel):
    horizon: int = 12
    shortest: int = 12  # episodes end, by termination, after this many steps or more


class Counting(Environment):
    """Channel 0 shows the episode's tag, 1 its step, and 2 the last action. The reward is step + action."""

    Settings = CountingSettings
    seconds_per_step = 0.1

    def __init__(self, settings, rows, stream, device):
        super().__init__(settings, rows, stream, device)
        self.spec = EnvSpec((3, 16, 16), Actions(1, 0.0, 1.0), settings.horizon)

    def draw_start(self, random):
        end = random.integers(self.settings.shortest, self.settings.horizon + 1) + 1
        return torch.tensor([float(random.integers(256)), 0.0, 0.0, float(end)])

    @staticmethod
    def transition(state, action):
        tag, step, _, end = state.unbind(-1)
        return (
            torch.stack([tag, step + 1, action[:, 0] * 255, end], -1),
            step + 1 + action[:, 0],
            step + 1 >= end,
        )

    def observe(self):
        return self.picture(self.state)

    def picture(self, state):
        return state[:, :3, None, None].expand(-1, 3, 16, 16).to(torch.uint8)

    def succeeded(self):
        return self.state[:, 1] >= self.state[:, 3]


class ScriptedSettings(BaseModel):
    raises: list[int] = []  # seeds
    dies: list[int] = []
    unless: str = "/nonexistent"  # a file whose presence makes every seed behave
    waits_for: str = ""  # a file without which no update returns
    seconds: float = 0.0  # that an update takes
    hurry: str = "/nonexistent"  # a file whose presence makes that none
    bytes_an_update: int = 0  # by which its state grows
    seed: int = 0  # the run's, if the config says ${seed}


class Scripted(Learner):
    Settings = ScriptedSettings
    made = 0

    def policy(self, rows, planner):
        return lambda observation, _: self.context.spec.actions.sample(rows, observation.device)

    def explore(self, observation, first):
        return self.context.spec.actions.sample(1, observation.device)

    def updates_due(self, step):
        return step

    def update(self, number):
        settings, self.made = self.settings, number
        while settings.waits_for and not Path(settings.waits_for).exists():
            time.sleep(0.05)
        time.sleep(0 if Path(settings.hurry).exists() else settings.seconds)
        if number == 3 and not Path(settings.unless).exists():
            if settings.seed in settings.raises:
                raise RuntimeError("the [bold]gears[/bold] jammed")
            if settings.seed in settings.dies:
                os.kill(os.getpid(), signal.SIGKILL)
        return {"loss": torch.rand(())}

    def store(self, observation, action, outcome, next_observation):
        pass

    def state_dict(self):
        return {"ballast": torch.zeros(self.made * self.settings.bytes_an_update, dtype=torch.uint8)}

    def load_state_dict(self, saved):
        pass

    def experience(self):
        return {}

    def load_piece(self, piece):
        pass


class Brittle(Counting):
    def transition(self, state, action):
        if self.stream in [(1, 1), (1, 2), (1, 4)]:  # training, with these seeds
            raise RuntimeError("it snapped")
        return super().transition(state, action)
