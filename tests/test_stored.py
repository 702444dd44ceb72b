"""Studies stored by each released format open, whole. The folders in stored/ are never made again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import TESTS, cli, metrics, status

from worldsweep.analysis import read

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
