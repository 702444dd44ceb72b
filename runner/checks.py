"""Whether an agent keeps its side of the contract: shapes, seeding, and exact resume."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldsweep.agents.base import Agent, Compute, Learner
from worldsweep.envs.base import Choices, Unsuited
from worldsweep.runner import randomness
from worldsweep.runner.checkpoint import round_trip
from worldsweep.runner.evaluation import observation_for
from worldsweep.runner.parameters import check_parameters
from worldsweep.runner.parts import Part, Parts
from worldsweep.runner.probing import probe
from worldsweep.runner.randomness import Stream
from worldsweep.runner.secrecy import redacted, secrets_of
from worldsweep.runner.training import Training
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError

UPDATES, ROWS, DECISIONS = 24, 3, 8
CPU = torch.device("cpu")

Event = tuple[str, Any]


class CheckFailed(UserError):
    pass


class Subject:
    """A run without a folder, whose actions are checked and noted."""

    def __init__(self, config: RunConfig, seed: int) -> None:
        randomness.seed_all(Stream.TRAINING, seed)
        self.parts = Parts(config, Compute(CPU, config.fast))
        self.agent, self.training = self.parts.agent, None
        if isinstance(agent := self.agent, Learner):
            self.training = Training(agent, self.parts.training_env(agent.environments, seed), config.steps)

    def events(self) -> Iterator[Event]:
        if not (training := self.training):
            return
        while not training.finished and training.update < UPDATES:
            where = f"step {training.step}, update {training.update}"
            if training.acts_next:
                first = training.env.age == 0
                action = training.agent.explore(training.observation, first)
                _check_action("explore", action, self.agent, training.env.rows)
                training.take(action)
                yield (
                    f"the action or observation at {where}",
                    [action.tolist(), _digest(training.observation)],
                )
                continue
            metrics = training.agent.update(training.update)
            training.update += 1
            if not isinstance(metrics, dict) or not all(
                isinstance(value, Tensor) and value.shape == () for value in metrics.values()
            ):
                raise CheckFailed(f"update must return a dict of tensors with no axes, and gave {metrics!r}")
            yield (
                f"what update returned at {where}",
                repr({name: each.item() for name, each in metrics.items()}),
            )

    def play(self) -> list[Event]:
        trial, events = self.parts.trials[0], list[Event]()
        with randomness.set_aside(CPU, Stream.VALIDATION):
            env = trial.env.build(ROWS, (Stream.VALIDATION, 0), CPU)
            env.reset()
            policy, active = trial.agent.policy(ROWS, trial.planner), torch.ones(ROWS, dtype=torch.bool)
            while active.any() and len(events) < DECISIONS:
                action = policy(observation_for(self.agent, env), active)
                _check_action("the policy", action, self.agent, ROWS)
                events.append((f"the policy's action {len(events)}", action.tolist()))
                outcome = env.checked_step(action, self.agent.action_repeat, active)
                active = active & ~(outcome.terminated | outcome.truncated)
        return events

    def save(self) -> Any:
        assert self.training
        state = self.training.state_dict(), self.training.agent.experience(), randomness.get_state(CPU)
        return round_trip(state)

    def load(self, saved: Any, *, replay: bool = True) -> "Subject":
        assert self.training
        state, pieces, generators = round_trip(saved)
        for piece in pieces.values() if replay else ():
            self.training.agent.load_piece(piece)
        self.training.load_state_dict(state)
        randomness.set_state(generators, CPU)
        return self


def check(config: RunConfig, passed: Callable[[str], None]) -> None:
    """Raises CheckFailed at the first fault. `passed` hears of each check that found none."""
    try:
        _check(config, passed)
    except (UserError, Unsuited) as error:
        raise CheckFailed(redacted(str(error), secrets_of(config))) from None


def _check(config: RunConfig, passed: Callable[[str], None]) -> None:
    probe(Part.load("env", config.env), (Stream.TRAINING, config.seed))
    seed, subject = config.seed, Subject(config, config.seed)
    events = list(subject.events())
    plays = subject.play()
    if isinstance(subject.agent, Learner):
        check_parameters(subject.agent, f"agent={config.agent['name']}")  # some are made in the first update
    passed("actions and metrics have the right shapes")

    again, saves, repeated = Subject(config, seed), {}, list[Event]()
    updates = [number for number, (what, _) in enumerate(events, 1) if what.startswith("what update")]
    stops = {min(3, len(events)), *updates[:1], *updates[len(updates) // 2 :][:1], len(events)} - {0}
    for event in again.events():
        repeated.append(event)
        if len(repeated) in stops:
            saves[len(repeated)] = again.save()
    _compare(
        events + plays,
        repeated + again.play(),
        "in two runs with one seed. Draw only from torch's, NumPy's or Python's global generator, or from "
        "one that is seeded from them",
    )
    draws = []
    for each in (seed, seed + 1):
        Subject(config, each)
        draws.append([torch.rand((), dtype=torch.float64).item(), np.random.random(), random.random()])
    if any(one == other for one, other in zip(*draws, strict=True)):
        raise CheckFailed("a part seeds a global generator itself, so every seed would draw the same numbers")
    passed("a seed gives the same numbers again, and another seed others")
    if not events:
        return

    watched, repeated = Subject(config, seed), []
    for event in watched.events():
        repeated.append(event)
        if len(repeated) in stops:
            watched.play()
    _compare(events, repeated, "once it has been evaluated. A policy must leave the agent as it was")
    passed("evaluation does not change training")

    for done, saved in saves.items():
        resumed = Subject(config, seed).load(saved)
        rest = [event for _, event in zip(events[done:], resumed.events(), strict=False)]
        _compare(
            events[done:] + plays,
            rest + resumed.play(),
            "after a resume. Something that changes is missing from state_dict, experience or their loading",
        )
    bare = Subject(config, seed).load(saves[len(events)], replay=False)
    _compare(plays, bare.play(), "without the replay, which a finished run does not keep")
    passed("a resumed run has the numbers of one that never stopped")


def _check_action(source: str, action: Any, agent: Agent, rows: int) -> None:
    space = agent.context.spec.actions
    if isinstance(space, Choices):
        shape, dtype, low, high = [rows], torch.int64, 0.0, space.count - 1.0
    else:
        shape, dtype, low, high = [rows, space.size], torch.float32, space.low, space.high
    if not isinstance(action, Tensor) or (list(action.shape), action.dtype) != (shape, dtype):
        given = (
            f"{action.dtype} {list(action.shape)}" if isinstance(action, Tensor) else type(action).__name__
        )
        raise CheckFailed(f"{source} must give a tensor of {dtype} {shape}, and gave {given}")
    if action.requires_grad:
        raise CheckFailed(f"{source} gives actions that need a gradient. Act under torch.no_grad()")
    if not ((low <= action) & (action <= high)).all():
        raise CheckFailed(f"{source} must give actions from {low:g} to {high:g}, and gave {action.tolist()}")


def _compare(expected: list[Event], found: list[Event], when: str) -> None:
    for number, event in enumerate(expected):
        if found[number : number + 1] != [event]:
            raise CheckFailed(f"{event[0]} differs {when}")


def _digest(observation: Tensor) -> int:
    return hash(observation.numpy().tobytes())
