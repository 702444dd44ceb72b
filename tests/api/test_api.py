"""`load_agent` and `sweep`, as from a notebook."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TESTS, config, execute, take_over

from worldsweep.api import UserError, load_agent, sweep
from worldsweep.store.folder import RunFolder, Status

QUICK = "recipe=smoke eval.every=0 eval.episodes=2 eval.validation_episodes=1 fast=false"
PLANET = f"{QUICK} steps=200 agent.updates=2 planner.horizon=2 planner.iterations=1"
LAVA = f"{QUICK} env.size=4 steps=320 eval.tasks=[train,ood_0.35] eval.controls=false"


def trained(command):
    run, folder = execute(command, path := Path("study/condition/seed0")), RunFolder(path)
    folder.write_config(lease := take_over(path), config(command))
    folder.write_status(lease, Status(state="done"))
    shutil.rmtree(path / ".attempts")
    return run, path


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_a_copied_run_replays_its_test_episodes_and_is_left_as_it_was():
    _, path = trained(f"agent=cp {LAVA}")
    copy = shutil.copytree(path, Path("my copy"))
    before, generators = contents(copy), (torch.get_rng_state(), np.random.get_state()[1])
    agent = load_agent(copy)
    for row in (
        pd.read_csv(copy / "episodes.csv").query("split == 'test' and task == 'train'").to_dict("records")
    ):
        episode = agent.rollout(row["episode"])
        assert (len(episode.actions), episode.rewards.sum().item()) == (row["length"], row["return"])
        assert len(episode.observations) == row["length"] + 1
    assert not agent.rollout(task="ood_0.35").observations[0].equal(agent.rollout().observations[0])
    assert contents(copy) == before
    assert torch.get_rng_state().equal(generators[0])
    assert (np.random.get_state()[1] == generators[1]).all()


@pytest.mark.parametrize(
    ("command", "id_", "options"),
    [
        (f"{PLANET} env.resolution=16", "worldsweep/PixelPendulum-v0", {"resolution": 16}),
        (f"{PLANET} env=gym env.id=Pendulum-v1", "Pendulum-v1", {}),
        (
            f"{PLANET} env=gym env.id=CartPole-v1 env.pixels=true env.resolution=16",
            "CartPole-v1",
            {"render_mode": "rgb_array"},
        ),
        (f"agent=ddqn {LAVA}", "worldsweep/Lava-v0", {"size": 5}),
        (f"agent=ddqn {QUICK} steps=320 env=gym env.id=MiniGrid-Empty-5x5-v0", "MiniGrid-Empty-5x5-v0", {}),
    ],
)
def test_an_agent_acts_in_a_gymnasium_loop_on_what_it_was_trained_to_see(command, id_, options):
    run, path = trained(command)
    agent, env, seen, chosen = load_agent(path), gymnasium.make(id_, **options), [], []
    policy = agent.agent.policy

    def watched(*arguments):
        act = policy(*arguments)
        return lambda observation, active: (
            seen.append(observation) or chosen.append(act(observation, active)) or chosen[-1]
        )

    agent.agent.policy = watched
    observation, _ = env.reset(seed=5)
    agent.reset(env)
    for _ in range(4):
        action = agent.act(observation)
        assert env.action_space.contains(action)
        observation, *_ = env.step(action)
    assert len(seen) == 4 // run.parts.agent.action_repeat
    if "env=gym" in command:  # our own wrapper, given that seed and those actions
        ours = run.parts.training_env(1, 0)
        ours.start({0: 5})
        for observed, action in zip(seen, chosen, strict=True):
            assert ours.observe().equal(observed)
            ours.step(action)
    elif "Pendulum" in id_:
        assert seen[0][0].permute(1, 2, 0).numpy().tolist() == env.reset(seed=5)[0].tolist()


def test_planet_imagines_from_a_history_what_its_planner_would():
    run, path = trained(f"{PLANET} env.resolution=16")
    agent, model = load_agent(path), run.parts.agent.model
    episode = agent.rollout()
    future = agent.imagine(episode.observations[:4], episode.actions[:3], episode.actions[3:8])
    assert (future.observations.shape, future.observations.dtype) == ((5, 3, 16, 16), torch.uint8)
    actions = torch.cat([torch.zeros(1, 1), episode.actions])[:, None]
    with torch.no_grad():
        state = model.observe(
            model.rssm.initial_state(1), actions[:4], model.embed(episode.observations[:4, None])
        )
        torch.testing.assert_close(future.rewards, model.imagine(state[-1], actions[4:9])[1][:, 0])
    assert agent.imagine(episode.observations[:1], [], [[0.5]]).rewards.shape == (1,)
    with pytest.raises(UserError, match="one observation more than actions"):
        agent.imagine(episode.observations[:4], episode.actions[:4], episode.actions[:1])
    agent.reset()
    with pytest.raises(UserError, match=r"sees torch.uint8 \[3, 16, 16\], and was given torch.float32 \[3\]"):
        agent.act(np.zeros(3, np.float32))


def test_a_set_agent_imagines_grids_if_it_has_a_model():
    agent = load_agent(trained(f"agent=cp {LAVA}")[1])
    start = agent.rollout().observations[:1]
    assert agent.imagine(start, [], [0, 2]).observations.shape == (2, 4, 4, 3)
    with pytest.raises(UserError, match="from 0 to 2"):
        agent.imagine(start, [], [3])
    shutil.rmtree("study")
    with pytest.raises(UserError, match="no model"):
        load_agent(trained(f"agent=ddqn {LAVA}")[1]).imagine(start, [], [0])


def test_a_run_of_format_1_loads_and_what_is_missing_or_damaged_is_named():
    study = shutil.copytree(TESTS / "stored/format1", Path("old"))
    finished = next(study.glob("*/seed0"))
    assert load_agent(finished).step == 400
    with pytest.raises(UserError, match="holds 2 runs"):
        load_agent(study)
    with pytest.raises(UserError, match="nowhere does not exist"):
        load_agent("nowhere")
    checkpoint = finished / "checkpoint/state.pt"
    for spoil in (lambda: checkpoint.write_bytes(checkpoint.read_bytes()[:-999]), checkpoint.unlink):
        spoil()
        with pytest.raises(UserError, match=r"state\.pt is missing, damaged"):
            load_agent(finished)


SCRIPT = """
import pathlib
from worldsweep.api import sweep

def run(reward):
    pathlib.Path("mine.py").write_text(
        "import gymnasium, gymnasium.envs.classic_control as control\\n"
        "class Mine(control.CartPoleEnv):\\n"
        "    steps = 0\\n"
        "    def step(self, action):\\n"
        "        self.steps += 1\\n"
        f"        return super().step(action)[0], {reward}, False, self.steps == 20, {{}}\\n"
        "gymnasium.register('Mine-v0', Mine)\\n"
    )
    settings = "agent=random env=gym env.id=mine:Mine-v0 seed=0,1 code=redo eval.episodes=1"
    return [(each.seed, each.state, each.score) for each in sweep(*settings.split(), say=len)]

print(run("1"), run("2"), run("1 / (20 - self.steps)"), sep="\\n")
"""


@pytest.mark.long
def test_a_script_without_a_main_guard_sweeps_edits_its_module_and_outlives_failures():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=280)
    expected = [
        [(seed, *outcome) for seed in (0, 1)]
        for outcome in [("done", 20.0), ("done", 40.0), ("failed", None)]
    ]
    assert done.stdout.splitlines() == [*map(str, expected)], done.stderr


def test_a_sweep_returns_its_runs_and_raises_at_a_wrong_setting():
    heard = []
    runs = sweep(
        "agent=random", "env=pendulum", "env.resolution=16,20", "seed=3", "recipe=smoke", say=heard.append
    )
    assert heard[0] == "2 run(s) to do, 0 already finished."
    assert runs.table()["score"].tolist() == pytest.approx(runs.results().scores["score"].tolist())
    assert load_agent(runs[1].path).rollout().observations.shape == (201, 3, 20, 20)
    with pytest.raises(UserError, match=r"no agent 'plant'\. Did you mean 'planet'"):
        sweep("agent=plant")
