"""env=dmc against dm_control itself. ALL_DMC_TASKS=1 compares every task, in a few minutes."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import CPU, LAUNCH, NEEDS_DMC, config, parts

from worldsweep.envs import dmc_gym
from worldsweep.envs.dmc import Dmc
from worldsweep.runner.parts import Part
from worldsweep.store.errors import UserError

SOME = ["cup-catch", "pointmass-hard", "quadruped-walk"]
TASKS = [*dmc_gym.tasks()] if os.environ.get("ALL_DMC_TASKS") else SOME

pytestmark = NEEDS_DMC


def make(settings, rows=1) -> Dmc:
    return Part.load("env", config(f"env=dmc {settings}").env).build(rows, (1, 0), CPU)


def stock(task, seed):
    domain, name = dmc_gym.tasks()[task]
    from dm_control import suite

    return suite.load(domain, name, task_kwargs={"random": seed})


@pytest.mark.parametrize("task", TASKS)
def test_a_task_gives_the_returns_of_dm_control(task):
    """In a second episode, so that anything which the first left behind would show."""
    env = make(f"env.task={task}")
    env.reset()
    env.step(env.spec.actions.sample(1, CPU), 20)
    env.reset()
    theirs = stock(task, int(env.draw_starts(range(1, 2))))
    step, bounds, total, expected = theirs.reset(), theirs.action_spec(), 0.0, 0.0
    while not step.last():
        outcome = env.step(action := env.spec.actions.sample(1, CPU), 2)
        scaled = bounds.minimum + (action[0].double().numpy() + 1) / 2 * (bounds.maximum - bounds.minimum)
        first, step = theirs.step(scaled), theirs.step(scaled)
        total, expected = total + outcome.reward.item(), expected + (first.reward + step.reward)
        assert (outcome.truncated.item(), outcome.terminated.item()) == (step.last(), False)
    seen = np.concatenate([np.ravel(each) for each in step.observation.values()]).astype(np.float32)
    assert (total, env.age.item(), env.observe()[0].tolist()) == (expected, 1000, seen.tolist())


def test_frames_are_those_of_the_published_camera_unless_they_are_to_be_fast():
    env = make("env.task=quadruped-walk env.pixels=true env.with_state=true")
    fast = make("env.task=quadruped-walk env.pixels=true env.fast_rendering=true")
    theirs = stock("quadruped-walk", int(env.draw_starts(range(1))))
    for each in (env, fast):
        each.reset()
    state = np.concatenate([np.ravel(each) for each in theirs.reset().observation.values()])
    expected = torch.tensor(theirs.physics.render(64, 64, camera_id=2).copy()).permute(2, 0, 1)
    frames, vectors = env.spec.split(env.observe())
    assert frames[0].equal(expected)
    np.testing.assert_allclose(vectors[0], state, rtol=1e-6)
    assert 0 < (fast.observe()[0].float() - expected).abs().mean() < 15


@pytest.mark.parametrize("agent", ["agent=planet", "agent=planet recipe=paper steps=2000", "agent=random"])
def test_every_agent_follows_the_protocol(agent):
    composed = config(command := f"{agent} env=dmc env.task=cartpole-swingup fast=false")
    built = parts(command).agent
    assert (built.action_repeat, built.context.spec.horizon, composed.eval.episodes) == (2, 1000, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "such as env.task=walker-walk"),
        ("env.task=walker_walk", "Did you mean 'walker-walk'"),
        ("env.task=walker-walk env.camera=7", "no camera 7. Valid choices: 0 to 1"),
        ("env.task=walker-walk +eval.env.action_repeat=4", "only with the env.action_repeat"),
        ("env.task=walker-walk env.with_state=true", "needs pixels=true"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        parts(f"agent=random env=dmc {settings}")


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "error", "cure"),
    [
        ("dm_control", "ModuleNotFoundError", 'pip install ".[dmc]"'),
        ("OpenGL", "ImportError('Unable to load EGL library')", "apt-get install libegl1"),
    ],
)
def test_what_is_missing_is_named_with_its_install_command(module, error, cure, tmp_path):
    (tmp_path / f"{module}.py").write_text(f"raise {error}\n")
    variables = {key: value for key, value in os.environ.items() if "GL" not in key}
    variables["PYTHONPATH"] = str(tmp_path)
    command = [*LAUNCH, "agent=random", "env=dmc", "env.task=cartpole-balance", "env.pixels=true"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (done.returncode, cure in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
    if module == "OpenGL":  # which the state does not need
        script = "from worldsweep.envs.dmc_gym import *; DeepMindControlEnv('cartpole-balance').reset()"
        subprocess.run([sys.executable, "-c", script], env=variables, check=True)
