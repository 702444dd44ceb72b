"""Stable-Baselines3's SAC as a baseline. It needs `pip install stable-baselines3`."""

from typing import Any

import gymnasium
import numpy as np
import torch
from pydantic import BaseModel, Field
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from torch import Tensor

from worldsweep.agents.base import Context, Learner, Policy, who_can
from worldsweep.envs.base import Actions, EnvSpec, Outcome
from worldsweep.planners.base import Planner

COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones")


class SacSettings(BaseModel):
    learning_rate: float = Field(gt=0)
    warm_up: int = Field(ge=1)


class Sac(Learner):
    Settings = SacSettings
    mixed_precision = False

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        if spec.sight != "vectors" or not isinstance(spec.actions, Actions):
            raise ValueError(f"it takes vectors, and continuous actions. {who_can(spec)}")

    def __init__(self, settings: SacSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.space = space = context.spec.actions
        spaces = gymnasium.Env()  # from which SB3 reads only these two; worldsweep's loop takes the steps
        spaces.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, context.spec.observation_shape)
        spaces.action_space = gymnasium.spaces.Box(space.low, space.high, (space.size,))
        # Given no seed, SB3 draws from the global generators, which worldsweep seeds and saves.
        self.sac = sac = SAC(
            "MlpPolicy", spaces, settings.learning_rate, context.steps + 1, device=context.compute.device
        )
        sac.set_logger(Logger(None, []))
        self.stateful = [sac.policy, sac.actor.optimizer, sac.critic.optimizer, sac.ent_coef_optimizer]

    def _act(self, observation: Tensor, deterministic: bool) -> Tensor:
        action, _ = self.sac.predict(observation.cpu().numpy(), deterministic=deterministic)
        return torch.from_numpy(action).to(observation.device)

    def policy(self, rows: int, planner: Planner) -> Policy:
        return lambda observation, active: self._act(observation, deterministic=True)

    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        if self.sac.replay_buffer.size() < self.settings.warm_up:
            return self.space.sample(len(observation), observation.device)
        return self._act(observation, deterministic=False)

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        before, after, taken, reward, ends = (
            each.cpu().numpy()
            for each in (observation, next_observation, action, outcome.reward, outcome.terminated)
        )
        self.sac.replay_buffer.add(before, after, self.sac.policy.scale_action(taken), reward, ends, [{}])

    def updates_due(self, step: int) -> int:
        return max(0, step - self.settings.warm_up)

    def update(self, number: int) -> dict[str, Tensor]:
        self.sac.train(gradient_steps=1, batch_size=self.sac.batch_size)
        logged = self.sac.logger.name_to_value
        return {f"loss/{name}": torch.tensor(logged[f"train/{name}_loss"]) for name in ("actor", "critic")}

    def state_dict(self) -> dict[str, Any]:
        replay = self.sac.replay_buffer
        return {
            "parts": [part.state_dict() for part in self.stateful],
            "log_ent_coef": self.sac.log_ent_coef.detach(),
            "replay": {name: torch.tensor(getattr(replay, name)[: replay.pos]) for name in COLUMNS},
        }

    def load_weights(self, saved: dict[str, Any]) -> None:
        self.sac.policy.load_state_dict(saved["parts"][0])
        self.sac.log_ent_coef.data.copy_(saved["log_ent_coef"])

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for part, state in zip(self.stateful, saved["parts"], strict=True):
            part.load_state_dict(state)
        self.sac.log_ent_coef.data.copy_(saved["log_ent_coef"])
        for name, column in saved["replay"].items():
            self.sac.replay_buffer.pos = len(column)
            getattr(self.sac.replay_buffer, name)[: len(column)] = column.numpy()
