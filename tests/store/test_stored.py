"""Studies stored by each released format open, whole. The folders in stored/ are never made again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import TESTS, cli, metrics, requests, status

from worldsweep.analysis import read
from worldsweep.analysis.stats.decisions import Decision
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.planning.evaluations import Evaluations
from worldsweep.sweep.planning.preflight import check

COMMAND = (
    "-m study=format1 root=. recipe=smoke env.resolution=16 agent.updates=40 agent.vision.embedding=4 "
    "agent.vision.encoder_channels=[1] agent.vision.encoder_kernels=[16] agent.vision.decoder_channels=[1] "
    "agent.rssm.belief=4 agent.rssm.hidden=4 agent.rssm.latent=2 seed=0,1"
)


def test_a_format_1_study_reports_and_resumes():
    shutil.copytree(TESTS / "stored" / "format1", "format1")
    finished, stopped = sorted(Path("format1").glob("*/seed*"))
    results = read(["format1"])
    assert results.scores["score"].tolist() == pytest.approx([metrics(finished)[-1]["test/train/return"]])
    assert "seed1 was interrupted" in results.left_out[0]
    assert torch.load(finished / "checkpoint/state.pt", weights_only=True)["training"]["update"] == 40

    before = (stopped / "metrics.jsonl").read_text()
    assert cli(COMMAND, "code=accept")[0] == 0
    assert status(stopped)["state"] == "done"
    assert (stopped / "metrics.jsonl").read_text().startswith(before)
    assert pd.read_csv(stopped / "episodes.csv")["update"].unique().tolist() == [10, 20, 30, 40]
    assert cli("evaluate format1 eval.seed=1 code=accept")[0] == 0
    assert set(read(["format1"]).scores["task"]) == {"train", "train/seed=1"}


LAVA = (
    "-m study=format1_lava root=. agent=cp recipe=smoke env.size=3 steps=600 agent.update_every=12 "
    "agent.exploration.explorers=2 agent.encoder.features=8 agent.layer.hidden=4 agent.value.local_width=8 "
    "agent.value.local_layers=1 agent.value.optimiser.kind=adam agent.model.optimiser.kind=adam "
    "agent.model.every=2 eval.tasks=[train] eval.controls=false eval.every=0 seed=0,1"
)


def test_a_format_1_lava_study_reports_resumes_and_can_be_evaluated():
    study = shutil.copytree(TESTS / "stored" / "format1_lava", Path("format1_lava"))
    assert read([study]).scores["task"].tolist() == ["train", "train/seed=1"]
    assert len(Evaluations([study], requests("eval.seed=2 code=accept"), check).jobs) == 1
    assert cli(LAVA, "code=accept")[0] == 0
    (stopped,) = study.glob("*/seed1")
    assert "Resumed at" in (stopped / "log.txt").read_text()
    assert [row["update"] for row in metrics(stopped) if "loss/td" in row] == [*range(4, 39, 4), 39]


def test_a_format_1_experiment_with_a_q_function_reports_and_can_be_evaluated():
    study = shutil.copytree(TESTS / "stored" / "format1_value", Path("format1_value"))
    assert cli("evaluate format1_value eval.planner.averaged=true code=accept")[0] == 0
    results = read([study])
    (contrast,) = results.primary
    assert [results.label(name) for name in (results.baseline, contrast.a, contrast.b)] == [
        "random",
        "random",
        "with Q",
    ]
    assert set(results.scores["task"]) == {"train", "train/planner.averaged=true"}


GYM = (
    "study=format1_gym root=. recipe=smoke env=gym env.id=CartPole-v1 steps=300 agent.seed_steps=40 "
    "agent.vision.embedding=4 agent.rssm.belief=4 agent.rssm.hidden=4 agent.rssm.latent=2 "
    "agent.value.enabled=false agent.optimiser=adam"
)


@pytest.mark.long
def test_a_format_1_gym_study_keeps_its_episodes_its_repeat_and_its_test():
    study = shutil.copytree(TESTS / "stored" / "format1_gym", Path("format1_gym"))
    (stopped,), (random, *_) = study.glob("planet*/seed0"), sorted(study.glob("random*/seed*"))
    assert read([study]).standing.looks == 2
    assert not Decision.read(study).welch
    assert "env.seed_bits was 63 and is now 31" in cli(GYM)[1]
    assert cli(GYM, "code=accept")[0] == 0
    log, config = (stopped / "log.txt").read_text(), RunFolder(stopped).read_config()
    assert ("Resumed at" in log, "does not repeat" in log) == (True, False)
    assert (config["agent"]["action_repeat"], config["env"]["seed_bits"]) == (2, 63)
    assert cli(f"evaluate {random} eval.episodes=3 code=accept")[0] == 0
    assert metrics(random / "evaluations/episodes=3")[-1] == metrics(random)[-1]
