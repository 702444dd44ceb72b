"""Playing evaluation episodes."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from worldsweep.agents.base import Agent, Episode, Learner, to_device
from worldsweep.envs.base import Choices, Environment
from worldsweep.runner.parts import Trial

BATCH = 256  # episodes played at once
RANDOM_EPISODES = 10
VIDEO_STEPS = 256  # decisions, at most; also of each random episode
VIDEO_SECONDS, VIDEO_PIXELS = 3.0, 20_000_000  # of drawing, after which a video ends early
SHORTEST_VIDEO = 16
PROBES = 8192  # the most observations of a batch on which a model is examined


def observation_for(agent: Agent, env: Environment, device: torch.device | None = None) -> Tensor:
    """The only way from an environment to an agent. By default it is put on the agent's device."""
    seen = env.state.clone() if agent.privileged else env.checked_observe()
    return to_device(seen, device or agent.context.compute.device)


@dataclass
class Video:
    """The beginning of an evaluation's first episode, as the agent saw it and as people would."""

    observations: list[Tensor] = field(default_factory=list)
    actions: list[Tensor] = field(default_factory=list)
    pictures: list[Image.Image] = field(default_factory=list)
    seconds_per_step: float = 0.0
    seconds: float = 0.0  # spent on drawing

    @property
    def is_full(self) -> bool:
        pixels = len(self.pictures) and len(self.pictures) * math.prod(self.pictures[0].size)
        costly = self.seconds > VIDEO_SECONDS or pixels > VIDEO_PIXELS
        return len(self.actions) >= (SHORTEST_VIDEO if costly else VIDEO_STEPS)

    def add_frame(self, env: Environment, observation: Tensor) -> None:
        start = time.monotonic()
        self.observations.append(observation[0].clone())
        self.seconds_per_step = env.seconds_per_step
        if (picture := env.picture(env.state[:1])) is not None:
            self.pictures.append(Image.fromarray(picture[0].permute(1, 2, 0).cpu().numpy()))
        self.seconds += time.monotonic() - start

    def episode(self) -> Episode:
        return Episode(torch.stack(self.observations), torch.stack(self.actions), self.pictures)


class Metrics:
    """Where the environment knows the truth: how often actions are optimal, and a model is right.

    A model is asked about every action in the states that were visited, since a good agent never takes most.
    """

    def __init__(self) -> None:
        self.sums: defaultdict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self.visited: list[Tensor] = []

    def note(self, name: str, values: Tensor) -> None:
        self.sums[name] += values.double().sum().item()
        self.counts[name] += values.numel()

    def watch(self, env: Environment, observation: Tensor, action: Tensor, active: Tensor) -> None:
        if (values := env.exact_values(env.state[active])) is not None:
            taken = values.gather(1, action.to(env.device)[active][:, None])[:, 0]
            self.note("optimal_actions", taken >= values.amax(1) * (1 - 1e-9))
        if env.defines("simulate") and sum(map(len, self.visited)) < PROBES:
            self.visited.append(observation[active])

    def test_model(self, agent: Agent, env: Environment) -> None:
        if not self.visited or agent.privileged or not isinstance(env.spec.actions, Choices):
            return
        observations, count = torch.cat(self.visited).unique(dim=0), env.spec.actions.count
        actions = torch.arange(count, device=observations.device).repeat(len(observations))
        self.visited = []
        if truth := env.simulate(observations.repeat_interleave(count, 0), actions):
            for name, verdicts in agent.transition_metrics(observations, *truth).items():
                self.note(f"model/{name}", verdicts)

    def shares(self) -> dict[str, float]:
        return {name: self.sums[name] / count for name, count in self.counts.items() if count}


def play(
    trial: Trial,
    stream: tuple[int, int],
    episodes: int,
    pause: Callable[[float], None],
    video: Video | None = None,
) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """The first `episodes` of `stream`, and the metrics's shares.

    `pause` hears the share done, and may raise to stop.
    """
    with _in_its_dynamics(trial, stream):
        return _play(trial, stream, episodes, pause, video)


@contextmanager
def _in_its_dynamics(trial: Trial, stream: tuple[int, int]) -> Iterator[None]:
    """A learner that knows the dynamics is given those in which it is scored."""
    agent, context = trial.agent, trial.agent.context
    if context.truth and isinstance(agent, Learner):
        agent.context = replace(context, truth=trial.env.build(1, stream, context.compute.device))
    try:
        yield
    finally:
        agent.context = context


def _play(
    trial: Trial, stream: tuple[int, int], episodes: int, pause: Callable[[float], None], video: Video | None
) -> tuple[list[dict[str, Any]], dict[str, float]]:
    agent, results, metrics = trial.agent, [], Metrics()
    device = agent.context.compute.device
    for first in range(0, episodes, BATCH):
        rows = min(BATCH, episodes - first)
        env: Environment = trial.env.build(rows, stream, device)
        env.episodes_started, env.resumable = first, False
        env.reset()
        policy = agent.policy(rows, trial.planner)
        returns = torch.zeros(rows, dtype=torch.float64, device=env.device)
        active = torch.ones(rows, dtype=torch.bool, device=env.device)
        observation = observation_for(agent, env)
        if video and not first:
            video.add_frame(env, observation)
        while active.any():
            pause((first + rows * int(env.age.max()) / env.spec.horizon) / episodes)
            action = policy(observation, to_device(active, device))
            metrics.watch(env, observation, action, active)
            outcome = env.checked_step(action, agent.action_repeat, active)
            observation = observation_for(agent, env)
            if video and not first and active[0] and not video.is_full:
                video.actions.append(action[0].clone())
                video.add_frame(env, observation)
            returns += outcome.reward
            active = active & ~(outcome.terminated | outcome.truncated)
        if not trial.control:
            metrics.test_model(agent, env)
        if (cut := env.cut_short()) is not None:
            metrics.note("cut_short", cut)
        succeeded = env.succeeded()
        successes = [None] * rows if succeeded is None else succeeded.int().tolist()
        columns = zip(returns.tolist(), successes, env.age.tolist(), strict=True)
        results += [
            {"episode": number, "return": total, "success": success, "length": length}
            for number, (total, success, length) in enumerate(columns, first)
        ]
    if not trial.control:
        for name, values in agent.model_metrics(partial(_random_episodes, agent, trial, stream)).items():
            metrics.note(f"model/{name}", values)
    return results, metrics.shares()


def _random_episodes(agent: Agent, trial: Trial, stream: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Until the first of them ends."""
    device = agent.context.compute.device
    env: Environment = trial.env.build(RANDOM_EPISODES, stream, device)
    env.reset()
    observations, actions = [observation_for(agent, env)], []
    while True:
        actions.append(env.spec.actions.sample(env.rows, device))
        outcome = env.checked_step(actions[-1], agent.action_repeat)
        observations.append(observation_for(agent, env))
        if (outcome.terminated | outcome.truncated).any() or len(actions) == VIDEO_STEPS:
            return torch.stack(observations), torch.stack(actions)
