"""Wrappers, stacks and several processes, against Gymnasium's own wrappers and against one process."""

import os
import re
import signal
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import torch
import yaml
from gymnasium import wrappers
from helpers import CPU, TESTS, background, config, execute, numbers, parts, start, status, wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from test_gym import make

from worldsweep.api import load_agent
from worldsweep.envs.base import Unsuited
from worldsweep.runner.checkpoint import round_trip
from worldsweep.runner.loop import Interrupted
from worldsweep.store.errors import UserError
from worldsweep.store.folder import RunFolder, Status
from worldsweep.sweep.planning import preflight

PENDULUM = "env=gym env.id=Pendulum-v1"
TINY = "recipe=smoke fast=false agent.updates=6 agent.batch_size=2 agent.chunk_length=4 agent.round_steps=4 "
TINY += "planner.horizon=2 eval.episodes=2 eval.validation_episodes=1 log_every=1"


def test_wrappers_apply_innermost_first_with_their_options():
    entries = [
        {"_target_": "gymnasium.wrappers.ClipReward", "min_reward": -1, "max_reward": 0},
        {"_target_": "gym_toys.Doubled", "times": 3},
        "gymnasium.wrappers.TimeAwareObservation",
    ]
    env, stock = make("Pendulum-v1", wrappers=entries), gymnasium.make("Pendulum-v1")
    stock.reset(seed=env.seeds[0])
    for age in range(1, 30):
        seen, reward, *_ = stock.step(np.ones(1, np.float32))
        assert env.step(torch.full((1, 1), 0.5)).reward.item() == 3 * max(reward, -1)
        assert env.observe()[0].tolist() == [*seen.tolist(), age]


def test_a_wrappers_module_is_part_of_the_runs_code():
    composed = config(f"{PENDULUM} agent=random env.wrappers=[gym_toys.Doubled]")
    assert "gym_toys" in preflight.check(composed).code.modules


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("env.wrappers=[ClipAction]", "Did you mean gymnasium.wrappers.ClipAction"),
        ("env.wrappers=[{times:2}]", "a mapping with one as _target_"),
        ("env.wrappers=[{_target_:gym_toys.Doubled,time:2}]", "Doubled cannot wrap it.*'time'"),
        ("env.wrappers=[builtins.str]", "must give a Gymnasium environment"),
        ("env.wrappers=[gymnasium.wrappers.TimeAwareObservation] env.pixels=true", "env.frame_stack and"),
        ("env.id=MiniGrid-Empty-5x5-v0 env.frame_stack=2", "grids cannot be stacked"),
        (
            "env.id=MiniGrid-Empty-5x5-v0 env.wrappers=[gymnasium.ObservationWrapper]",
            "valid choice is env.view=partial",
        ),
    ],
)
def test_what_would_fail_or_be_ignored_is_refused(command, message):
    with pytest.raises(UserError, match=message):
        parts(f"{PENDULUM} agent=random {command}")


@pytest.mark.long
def test_the_manuals_atari_wrappers_give_what_gymnasium_gives():
    text = re.search(r"```yaml\n(# conf/env/atari.*?)```", (TESTS.parent / "docs/gym.md").read_text(), re.S)[
        1
    ]
    documented = {
        key: value for key, value in yaml.safe_load(text).items() if key not in ("defaults", "name")
    }
    env = make("ALE/Pong-v5", **documented, horizon=30)
    stock = wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1), screen_size=64)
    stock = wrappers.FrameStackObservation(stock, 4)
    stock.reset(seed=env.seeds[0])
    for age in range(1, 31):
        outcome = env.step(action := env.spec.actions.sample(1, CPU))
        assert np.array_equal(env.observe()[0], stock.step(int(action))[0])
        assert outcome.truncated.item() == (age == 30)


KINDS = st.sampled_from(["gym_toys:Echo-v0", "odd_envs:OddFloatPicture-v0", "odd_envs:OddCamera-v0"])


def apart(env):
    return env.spec.split(env.observe()) if env.spec.beside else [env.observe()]


@given(KINDS, st.integers(2, 4), st.integers(1, 3))
def test_a_stack_holds_the_last_decisions_of_its_own_episode(name, count, repeat):
    env, plain = make(name, frame_stack=count, resolution=16), make(name, resolution=16)
    history = [apart(plain)] * count
    for _ in range(12):
        outcome = env.step(action := env.spec.actions.sample(1, CPU), repeat)
        plain.step(action, repeat)
        history.append(apart(plain))
        for stack, latest in zip(apart(env), zip(*history[-count:], strict=True), strict=True):
            assert stack.equal(torch.cat(latest, 1))
        if outcome.terminated | outcome.truncated:
            env.reset(), plain.reset()
            history = [apart(plain)] * count


def play(env, actions, repeat):
    found = []
    for action in actions:
        found += [outcome := env.step(action, repeat), env.observe()]
        if (ended := outcome.terminated | outcome.truncated).any():
            env.reset(ended)
    return found


@settings(max_examples=15)
@given(KINDS, st.integers(2, 5), st.integers(1, 3), st.integers(1, 3), st.integers(0, 12))
def test_several_processes_and_a_resume_change_nothing(name, rows, count, repeat, stop):
    one, two, resumed = (make(name, rows, frame_stack=count, resolution=16, processes=n) for n in (1, 2, 2))
    actions = [one.spec.actions.sample(rows, CPU) for _ in range(16)]
    found = play(two, actions[:stop], repeat)
    resumed.load_state_dict(round_trip(two.state_dict()))
    found += play(resumed, actions[stop:], repeat)
    torch.testing.assert_close(found, play(one, actions, repeat), rtol=0, atol=0)


def test_processes_step_at_the_same_time(tmp_path):
    slow = {"_target_": "gym_toys.Slow", "company": 2, "folder": str(tmp_path)}
    env = make("CartPole-v1", 3, wrappers=[slow], processes=2)
    outcome = env.step(torch.zeros(3, dtype=torch.long), 2, torch.tensor([True, True, False]))
    assert outcome.steps.tolist() == [2, 2, 0]
    assert env.picture(env.state[1:2]).shape[:2] == (1, 3)


def test_a_fault_in_another_process_is_named():
    action = torch.zeros(2, dtype=torch.long)
    with pytest.raises(RuntimeError, match=r"a loose joint.*gym_toys\.py"):
        make("CartPole-v1", 2, wrappers=["gym_toys.Fragile"], processes=2).step(action)
    crashing = {"_target_": "gym_toys.Fragile", "crashes": True}
    with pytest.raises(Unsuited, match="a simulator's process died"):
        make("CartPole-v1", 2, wrappers=[crashing], processes=2).step(action)


@pytest.mark.long
def test_ctrl_c_saves_a_run_with_several_processes_and_leaves_none_behind():
    command = f"{PENDULUM} {TINY} env.horizon=20 steps=300 agent.explorers=3 agent.updates=30 eval.every=0"
    command += " agent.seed_steps=30"
    with background(f"{command} env.processes=2") as sweep:
        wait_until(
            lambda: any("update=2 " in log.read_text() for log in Path().glob("results/*/*/*/log.txt"))
        )
        family = psutil.Process(sweep.pid).children(recursive=True)
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(60) == 130
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 20)
    (folder,) = Path("results/default").glob("*/seed0")
    assert status(folder)["state"] == "interrupted"
    for each in (folder, Path("whole")):
        execute(command, each)
    assert numbers(folder) == numbers(Path("whole"))


def test_a_run_longer_than_its_replay_evicts_and_resumes_from_a_checkpoint_that_does_not_grow(tmp_path):
    command = f"{PENDULUM} {TINY} env.horizon=20 env.frame_stack=2 env.action_repeat=2 steps=400"
    command += " agent.seed_steps=40 agent.explorers=2 agent.capacity=60 eval.every=0"
    ring = execute(command, tmp_path / "whole").parts.agent.replay.ring
    assert ring.count > 200 > len(ring) == len(ring.columns["observations"]) == 60

    folder, sizes = tmp_path / "stopped", []
    for stop in (136, 376):
        run = start(config(command), folder)

        def pause(_, training=run.training, stop=stop):
            if training.step >= stop:
                raise Interrupted

        with pytest.raises(Interrupted):
            run.execute(pause)
        pieces = run.training.agent.experience().values()
        sizes.append((sum(len(each["rewards"]) for each in pieces), [*map(len, run.training.env.actions)]))
    assert sizes == [(60, [8, 8])] * 2
    execute(command, folder)
    assert numbers(folder) == numbers(tmp_path / "whole")


def test_a_loaded_agent_stacks_what_a_gymnasium_loop_shows_it():
    run = execute(f"{PENDULUM} agent=random eval.episodes=1 env.horizon=9 env.frame_stack=3", Path("seed0"))
    (folder := RunFolder(Path("seed0"))).write_config(run.lease, run.config)
    folder.write_status(run.lease, Status(state="done"))
    agent, seen = load_agent("seed0"), []
    agent.agent.policy = lambda *_: lambda observation, _: seen.append(observation[0]) or torch.zeros(1, 1)
    stock = wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1"), 3)
    for seed in (0, 1):
        stack, _ = stock.reset(seed=seed)
        agent.reset()
        for _ in range(4):
            action = agent.act(stack[-1])
            assert seen[-1].tolist() == stack.ravel().tolist()
            stack, *_ = stock.step(action)
