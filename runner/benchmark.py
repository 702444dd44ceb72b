"""Timing a config through the loop that trains it. Each function is meant for a process of its own."""

import time
from collections.abc import Callable
from typing import Any

import joblib
import torch

from worldsweep.agents.base import Learner
from worldsweep.envs.base import Environment
from worldsweep.runner import hardware, randomness
from worldsweep.runner.evaluation import observation_for
from worldsweep.runner.parts import Part, Parts
from worldsweep.runner.provenance import peak_memory_mb
from worldsweep.runner.randomness import Stream
from worldsweep.runner.training import Training
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError

WARM_UP = 14  # calls that are not timed, unless they are slow: every recording has been made by then


def machine(config: RunConfig) -> dict[str, Any]:
    device = hardware.choices(config)[0].device
    return {
        "cpu": torch.cpu.get_capabilities().get("cpu_name"),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": joblib.cpu_count(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "bfloat16": hardware.has_bfloat16(device),
    }


def agent(config: RunConfig, seconds: float) -> dict[str, Any]:
    """Steps a second are those of a whole run at the pace found, without its evaluations."""
    compute = hardware.choices(config)[0]
    hardware.apply(config, compute)
    randomness.seed_all(Stream.TRAINING, config.seed)
    parts, found = Parts(config, compute), dict[str, Any]()
    if isinstance(learner := parts.agent, Learner):
        training = Training(learner, parts.training_env(learner.environments, 0), config.steps)
        update, step = _training(training, seconds)
        whole = training.updates * update + config.steps * step
        found = {"update_ms": 1000 * update, "steps_per_second": config.steps / whole}
    return found | {
        "decision_ms": 1000 * _decision(parts, seconds / 2),
        "precision": "bfloat16" if compute.bfloat16 else "float32",
        "threads": compute.threads,
        "peak_memory_mb": peak_memory_mb(),
    }


def environment(config: RunConfig, rows: int, seconds: float) -> float:
    """Steps a second, on one thread, with observing and with starting new episodes."""
    torch.set_num_threads(1)
    device = hardware.choices(config)[0].device
    env: Environment = Part.load("env", config.env).build(rows, (Stream.TRAINING, 0), device)
    env.reset()

    def step() -> None:
        outcome = env.step(env.spec.actions.sample(rows, env.device))
        env.observe()
        if (ended := outcome.terminated | outcome.truncated).any():
            env.reset(ended)

    return rows / _timed(step, seconds)


def _training(training: Training, seconds: float) -> tuple[float, float]:
    """The seconds of an update, and of acting for each environment step."""
    acting = [0.0, 0]

    def act() -> None:
        before, start = training.step, time.perf_counter()
        training.act()
        acting[:] = acting[0] + time.perf_counter() - start, acting[1] + training.step - before

    def update() -> None:
        while training.acts_next:
            act()
        dict(training.advance() or {})  # which waits for the device

    update()
    gathering = acting[0] / acting[1]
    if training.updates < 2:
        raise UserError("a run of one update leaves none to time")
    _warm_up(update, lambda: training.update + 1 >= training.updates)
    acting[:], first, start = [0.0, 0], training.update, time.perf_counter()
    while training.update == first or (
        time.perf_counter() - start < seconds and training.update < training.updates
    ):
        update()
    each_update = (time.perf_counter() - start - acting[0]) / (training.update - first)
    if not acting[1] and training.steps_left:  # its updates come in rounds
        _warm_up(act, lambda: training.steps_left <= training.agent.action_repeat)
        acting[:] = 0.0, 0
        while not acting[1] or (acting[0] < seconds / 2 and training.steps_left):
            act()
    return each_update, acting[0] / acting[1] if acting[1] else gathering


def _decision(parts: Parts, seconds: float) -> float:
    """The first of an episode, since an agent may remember what it chose before."""
    agent = (trial := parts.trials[0]).agent
    device = agent.context.compute.device
    env: Environment = trial.env.build(1, (Stream.VALIDATION, 0), device)
    policy, active = agent.policy(1, trial.planner), torch.ones(1, dtype=torch.bool, device=device)

    def decide() -> None:
        env.reset()
        # On a GPU a new policy would be captured again.
        fresh = agent.policy(1, trial.planner) if device.type == "cpu" else policy
        fresh(observation_for(agent, env), active).cpu()

    return _timed(decide, seconds)


def _warm_up(call: Callable[[], None], over: Callable[[], bool] = bool) -> None:
    start = time.perf_counter()
    for number in range(WARM_UP):
        if over() or (number >= 2 and time.perf_counter() - start > 3):
            return
        call()


def _timed(call: Callable[[], None], seconds: float) -> float:
    _warm_up(call)
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < seconds:
        call()
        count += 1
    return (time.perf_counter() - start) / count
