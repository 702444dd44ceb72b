"""A learner and its environments, advanced one update or one decision at a time."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from worldsweep.agents.base import Learner, to_device
from worldsweep.envs.base import Environment, Outcome
from worldsweep.runner.evaluation import observation_for


class UpdateMetrics(Mapping[str, float]):
    """An update's. On a GPU they arrive later, and reading one before they are `ready` waits for them."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        values = torch.stack([*tensors.values()]) if tensors else torch.empty(0)
        self.names, self.copy = [*tensors], values.to("cpu", non_blocking=True)
        self.arrival = torch.cuda.current_stream().record_event() if values.is_cuda else None

    @property
    def ready(self) -> bool:
        return not self.arrival or self.arrival.query()

    @cached_property
    def _values(self) -> dict[str, float]:
        if self.arrival:
            self.arrival.synchronize()
        return dict(zip(self.names, self.copy.tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Training:
    def __init__(self, agent: Learner, env: Environment, steps: int) -> None:
        self.agent, self.env, self.steps = agent, env, steps
        self.device = agent.context.compute.device
        self.stored_on = torch.device("cpu") if agent.stores_on_cpu else self.device
        self.step = self.update = 0
        self.updates = agent.updates_due(steps)
        env.reset()
        self.observation = observation_for(agent, env, self.stored_on)
        self.returns = torch.zeros(env.rows, dtype=torch.float64, device=env.device)
        self.last_returns = torch.full_like(self.returns, torch.nan)

    @property
    def steps_left(self) -> int:
        """For each explorer."""
        return (self.steps - self.step) // self.agent.explorers

    @property
    def finished(self) -> bool:
        return not self.steps_left and self.update >= self.updates

    @property
    def acts_next(self) -> bool:
        return bool(self.steps_left) and self.update >= self.agent.updates_due(self.step)

    def advance(self) -> UpdateMetrics | None:
        """Make an update if one is due, and return its metrics. Otherwise act."""
        if self.acts_next:
            self.act()
            return None
        metrics = self.agent.update(self.update)
        self.update += 1
        return UpdateMetrics(metrics)

    def exploration(self) -> dict[str, float]:
        """The mean return of each explorer's latest whole episode."""
        mean = self.last_returns.nanmean()
        return {} if mean.isnan() else {"explore/return": mean.item()}

    def act(self) -> None:
        observation, first = (to_device(each, self.device) for each in (self.observation, self.env.age == 0))
        self.take(self.agent.explore(observation, first))

    def take(self, action: Tensor) -> None:
        agent, env, action = self.agent, self.env, action.to(self.stored_on)
        outcome = env.checked_step(action, min(agent.action_repeat, self.steps_left))
        self.step += int(outcome.steps[: agent.explorers].sum())
        ended = outcome.terminated | outcome.truncated
        if not self.steps_left:
            outcome = outcome._replace(truncated=~outcome.terminated)
        following = observation_for(agent, env, self.stored_on)
        told = Outcome(
            *(to_device(part, self.stored_on) for part in outcome._replace(reward=outcome.reward.float()))
        )
        agent.store(self.observation, action, told, following)

        self.observation = following
        self.returns += outcome.reward
        if ended.any():
            self.last_returns[ended] = self.returns[ended]
            self.returns[ended] = 0
            env.reset(ended)
            self.observation = observation_for(agent, env, self.stored_on)

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "update": self.update,
            "agent": self.agent.state_dict(),
            "env": self.env.state_dict(),
            "explorers": [self.observation, self.returns, self.last_returns],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.step, self.update = saved["step"], saved["update"]
        self.agent.load_state_dict(saved["agent"])
        self.env.load_state_dict(saved["env"])
        observation, *returns = saved["explorers"]
        self.observation = observation.to(self.stored_on)
        self.returns, self.last_returns = (part.to(self.env.device) for part in returns)
