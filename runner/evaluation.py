"""Playing evaluation episodes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from worldsweep.agents.base import Agent, Episode
from worldsweep.envs.base import Choices, Environment
from worldsweep.runner.parts import Trial

BATCH = 256  # episodes played at once
RANDOM_EPISODES = 10
FILMED = 4096  # decisions, at most
PROBES = 8192  # the most observations of a batch on which a model is examined


def observation_for(agent: Agent, env: Environment) -> Tensor:
    """The only way from an environment to an agent."""
    return (env.state if agent.privileged else env.observe()).to(agent.context.compute.device)


@dataclass
class Film:
    """The first episode of an evaluation, as the agent saw it and as people would."""

    observations: list[Tensor] = field(default_factory=list)
    actions: list[Tensor] = field(default_factory=list)
    pictures: list[Image.Image] = field(default_factory=list)
    seconds_per_step: float = 0.0

    def shoot(self, env: Environment, observation: Tensor) -> None:
        self.observations.append(observation[0].clone())
        self.seconds_per_step = env.seconds_per_step
        if (picture := env.picture(env.state[:1])) is not None:
            self.pictures.append(Image.fromarray(picture[0].permute(1, 2, 0).cpu().numpy()))

    def episode(self) -> Episode:
        return Episode(torch.stack(self.observations), torch.stack(self.actions), self.pictures)


class Examination:
    """Where the environment knows the truth: how often actions are optimal, and a model is right.

    A model is asked about every action in the states that were visited, since a good agent never takes most.
    """

    def __init__(self) -> None:
        self.verdicts: defaultdict[str, list[Tensor]] = defaultdict(list)
        self.visited: list[Tensor] = []

    def watch(self, env: Environment, observation: Tensor, action: Tensor, active: Tensor) -> None:
        if (values := env.exact_values(env.state[active])) is not None:
            taken = values.gather(1, action.to(env.device)[active][:, None])[:, 0]
            self.verdicts["optimal_actions"].append(taken >= values.amax(1) * (1 - 1e-9))
        if env.defines("simulate") and sum(map(len, self.visited)) < PROBES:
            self.visited.append(observation[active])

    def question(self, agent: Agent, env: Environment) -> None:
        if not self.visited or agent.privileged or not isinstance(env.spec.actions, Choices):
            return
        observations, count = torch.cat(self.visited).unique(dim=0), env.spec.actions.count
        actions = torch.arange(count, device=observations.device).repeat(len(observations))
        self.visited = []
        if truth := env.simulate(observations.repeat_interleave(count, 0), actions):
            for name, verdicts in agent.foresight(observations, *truth).items():
                self.verdicts[f"model/{name}"].append(verdicts)

    def shares(self) -> dict[str, float]:
        joined = {name: torch.cat(verdicts) for name, verdicts in self.verdicts.items()}
        return {name: verdicts.double().mean().item() for name, verdicts in joined.items() if len(verdicts)}


def play(
    agent: Agent,
    trial: Trial,
    stream: tuple[int, int],
    episodes: int,
    pause: Callable[[float], None],
    film: Film | None = None,
) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """The first `episodes` of `stream`, and the examination's shares.

    `pause` hears the share done, and may raise to stop.
    """
    device, results, examination = agent.context.compute.device, [], Examination()
    for first in range(0, episodes, BATCH):
        rows = min(BATCH, episodes - first)
        env: Environment = trial.env.build(rows, stream, device)
        env.episodes_started = first
        env.reset()
        policy = agent.policy(rows, trial.planner)
        returns = torch.zeros(rows, dtype=torch.float64, device=env.device)
        active = torch.ones(rows, dtype=torch.bool, device=env.device)
        observation = observation_for(agent, env)
        if film and not first:
            film.shoot(env, observation)
        while active.any():
            pause((first + rows * int(env.age.max()) / env.spec.horizon) / episodes)
            action = policy(observation, active.to(device))
            examination.watch(env, observation, action, active)
            outcome = env.step(action, agent.action_repeat, active)
            observation = observation_for(agent, env)
            if film and not first and active[0] and len(film.actions) < FILMED:
                film.actions.append(action[0])
                film.shoot(env, observation)
            returns += outcome.reward
            active = active & ~(outcome.terminated | outcome.truncated)
        if not trial.control:
            examination.question(agent, env)
        succeeded = env.succeeded()
        successes = [None] * rows if succeeded is None else succeeded.int().tolist()
        columns = zip(returns.tolist(), successes, env.age.tolist(), strict=True)
        results += [
            {"episode": number, "return": total, "success": success, "length": length}
            for number, (total, success, length) in enumerate(columns, first)
        ]
    if not trial.control:
        for name, values in agent.examine(partial(_random_episodes, agent, trial, stream)).items():
            examination.verdicts[f"model/{name}"].append(values)
    return results, examination.shares()


def _random_episodes(agent: Agent, trial: Trial, stream: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Until the first of them ends."""
    device = agent.context.compute.device
    env: Environment = trial.env.build(RANDOM_EPISODES, stream, device)
    env.reset()
    observations, actions = [observation_for(agent, env)], []
    while True:
        actions.append(env.spec.actions.sample(env.rows, device))
        outcome = env.step(actions[-1], agent.action_repeat)
        observations.append(observation_for(agent, env))
        if (outcome.terminated | outcome.truncated).any():
            return torch.stack(observations), torch.stack(actions)
