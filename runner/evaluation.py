"""Playing evaluation episodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from worldsweep.agents.base import Agent, Episode
from worldsweep.envs.base import Environment
from worldsweep.runner.parts import Parts

BATCH = 256  # episodes played at once


def observation_for(agent: Agent, env: Environment) -> Tensor:
    """The only way from an environment to an agent."""
    return env.state if agent.privileged else env.observe()


@dataclass
class Film:
    """The first episode of an evaluation, as the agent saw it and as people would."""

    observations: list[Tensor] = field(default_factory=list)
    actions: list[Tensor] = field(default_factory=list)
    pictures: list[Image.Image] = field(default_factory=list)

    def shoot(self, env: Environment, observation: Tensor) -> None:
        self.observations.append(observation[0].clone())
        self.pictures.append(Image.fromarray(env.picture(env.state[:1])[0].permute(1, 2, 0).cpu().numpy()))

    def episode(self) -> Episode:
        return Episode(torch.stack(self.observations), torch.stack(self.actions))


def play(
    parts: Parts,
    stream: tuple[int, int],
    episodes: int,
    pause: Callable[[float], None],
    film: Film | None = None,
) -> list[dict[str, Any]]:
    """Play the first `episodes` of `stream`. `pause` hears the share done, and may raise to stop."""
    agent, results = parts.agent, []
    for first in range(0, episodes, BATCH):
        rows = min(BATCH, episodes - first)
        env: Environment = parts.eval_env.build(rows, stream, parts.device)
        env.episodes_started = first
        env.reset()
        policy = agent.policy(rows, parts.eval_planner)
        returns = torch.zeros(rows, dtype=torch.float64, device=env.device)
        active = torch.ones(rows, dtype=torch.bool, device=env.device)
        observation = observation_for(agent, env)
        if film and not first:
            film.shoot(env, observation)
        while active.any():
            pause((first + rows * int(env.age.max()) / env.spec.horizon) / episodes)
            action = policy(observation)
            outcome = env.step(action, agent.action_repeat, active)
            observation = observation_for(agent, env)
            if film and not first and active[0]:
                film.actions.append(action[0])
                film.shoot(env, observation)
            returns += outcome.reward
            active = active & ~(outcome.terminated | outcome.truncated)
        succeeded = env.succeeded()
        successes = [None] * rows if succeeded is None else succeeded.int().tolist()
        columns = zip(returns.tolist(), successes, env.age.tolist(), strict=True)
        results += [
            {"episode": number, "return": total, "success": success, "length": length}
            for number, (total, success, length) in enumerate(columns, first)
        ]
    return results
