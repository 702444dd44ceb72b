"""The examples, `check_agent`, and a sweeper plugin."""

import json
import shutil
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import EXAMPLES, TESTS, TOYS, cli, metrics, requests
from toys import Scripted

from worldsweep.sweep.checking import CheckFailed, check_agent

SMALL = "recipe=smoke steps=40 agent.seed_steps=20 agent.updates=4 agent.chunk_length=4 agent.batch_size=2"


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    "command",
    [
        "agent=sac env=puck agent.warm_up=4 steps=10",
        f"env=puck planner=annealing augment=mirror {SMALL} fast=false",
        f"env=counting augment=cutout {SMALL} fast=false",
    ],
)
def test_the_examples_keep_the_contract(command):
    shutil.copytree(TESTS / "conf", shutil.copytree(EXAMPLES, "mine"), dirs_exist_ok=True)
    passed = []
    check_agent(*command.split(), config_dir="mine", passed=passed.append)
    assert len(passed) == 4


@pytest.mark.long
def test_own_parts_are_swept_reported_and_watched_for_changes():
    shutil.copytree(EXAMPLES, "mine")
    command = "env=puck --config-dir mine -m seed=0,1 eval.episodes=4"
    conditions = (
        "hydra.sweeper.conditions=['agent=sac steps=110','agent=oracle planner=annealing','agent=random']"
    )
    assert cli(command, conditions)[0] == 0
    scores = {
        folder.parent.name.partition("-")[0]: metrics(folder)[-1]["test/train/return"]
        for folder in Path("results/default").glob("*/seed0")
    }
    assert scores["oracle"] > 35 > 20 > scores["random"]
    assert "sac" in scores
    source = Path("mine/env/puck.py")
    source.write_text(source.read_text().replace("0.02", "0.03"))
    assert "the code of puck" in cli(f"{command} agent=random")[1]


class Sound(Scripted):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.total = torch.zeros(())

    def update(self, number):
        self.total = self.total + self.noise()
        return {"loss": self.total}

    def noise(self):
        return torch.rand(())

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, saved):
        self.total = saved["total"]


class Flat(Sound):
    def explore(self, observation, first):
        return torch.rand(1)


class Wild(Sound):
    def policy(self, rows, planner):
        return lambda observation, active: torch.full((rows, 1), 7.0)


class Unseeded(Sound):
    def noise(self):
        return np.random.default_rng().random()


class SelfSeeding(Sound):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        torch.manual_seed(0)


class Watched(Sound):
    def policy(self, rows, planner):
        self.total = self.total + 1
        return super().policy(rows, planner)


class Forgetful(Sound):
    def load_state_dict(self, saved):
        pass


class Pickled(Sound):
    def state_dict(self):
        return {"total": self.total, "recent": deque([1.0])}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Flat", r"explore must give a tensor of torch.float32 \[1, 1\], and gave torch.float32 \[1\]"),
        ("Wild", "the policy must give actions from 0 to 1"),
        ("Unseeded", "differs in two runs with one seed"),
        ("SelfSeeding", "seeds a global generator itself"),
        ("Watched", "differs once it has been evaluated"),
        ("Forgetful", "differs after a resume"),
        ("Pickled", "only tensors and plain Python values"),
    ],
)
def test_each_fault_of_an_agent_is_named(name, message):
    with pytest.raises(CheckFailed, match=message):
        check_agent("agent=scripted", f"agent._target_=test_own_parts.{name}", config_dir=TESTS / "conf")


@pytest.mark.long
def test_a_sweeper_plugin_is_given_the_validation_scores():
    tuner = "hydra/sweeper=optuna hydra.sweeper.direction=maximize hydra.sweeper.n_trials=2"
    code, output = cli(
        f"-m {tuner} agent=scripted agent.seconds=interval(0,0.001) env.shortest=range(0,12)", *TOYS
    )
    assert code == 0, output
    rows = [
        json.loads(line)
        for path in Path().glob("*/*/*/*/metrics.jsonl")
        for line in path.read_text().splitlines()
    ]
    scores = [row["validation/train/success"] for row in rows if "validation/train/success" in row]
    assert len(scores) == 2
    assert yaml.safe_load(Path("results/default/optimization_results.yaml").read_text())["best_value"] == max(
        scores
    )


def test_a_file_of_ones_own_wins_over_ours_of_the_same_name():
    shutil.copytree(EXAMPLES, "mine")
    Path("mine/planner/annealing.yaml").rename("mine/planner/mppi.yaml")
    Path("mine/config.yaml").write_text("of: another program")
    assert requests("planner=mppi", search="mine")[0].config.planner["_target_"] == "annealing.Annealing"
    code, output = cli("--config-dir mine planner=mppi --cfg job")
    assert (code, "annealing.Annealing" in output) == (0, True)
