"""`worldsweep evaluate`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, requests

from worldsweep.analysis import read
from worldsweep.store.errors import UserError
from worldsweep.sweep.planning.evaluations import Evaluations
from worldsweep.sweep.planning.preflight import check

STUDY = Path("results/default")


def evaluations(command):
    return Evaluations([STUDY], requests(command), check)


def episodes(folder):
    return pd.read_csv(folder / "episodes.csv").query("split == 'test'").reset_index(drop=True)


@pytest.mark.long
def test_trained_agents_are_scored_again_beside_their_first_scores():
    assert (
        cli("-m agent=cp,ddqn recipe=smoke env.size=3 eval.tasks=[train,ood_0.35] eval.controls=false")[0]
        == 0
    )
    cp, ddqn = sorted(STUDY.glob("*/seed0"))
    first = {path: path.read_bytes() for path in STUDY.glob("*/seed0/*") if path.is_file()}

    code, output = cli(f"evaluate {STUDY} eval.planner.budget=5,2")
    assert code == 0
    assert "Passed over ddqn" in output
    pd.testing.assert_frame_equal(episodes(cp / "evaluations/planner.budget=5"), episodes(cp))
    assert cli(f"evaluate {ddqn} eval.planner=softmax eval.env.size=5 eval.episodes=4")[0] == 0
    assert len(episodes(ddqn / "evaluations/env.size=5-episodes=4-planner=softmax")) == 8
    assert all(path.read_bytes() == content for path, content in first.items())
    assert not evaluations("+eval.planner.budget=2").plan({}).jobs

    stopped = shutil.copytree(cp / "evaluations/planner.budget=2", cp / "evaluations/stopped")
    (stopped / "episodes.csv").write_text((cp / "episodes.csv").read_text().splitlines()[0] + "\n")
    assert cli(f"report {STUDY}")[0] == 0
    scores = read([STUDY]).scores
    assert sorted(scores[scores["condition"] == cp.parent.name]["task"]) == [
        f"{task}{suffix}"
        for task in ("ood_0.35", "train")
        for suffix in ("", "/planner.budget=2", "/planner.budget=5")
    ]

    for command, message in [
        ("planner.elites=5", "belongs to training.*Did you mean 'eval.planner.elites'"),
        ("device=cpu", "say what to evaluate"),
        ("+eval.planner.budgt=5", "Did you mean 'budget'"),
        ("+eval.env.difficulty=0.9", "no room for a path"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluations(command)

    status = json.loads((cp / "status.json").read_text())
    status["code"][0]["modules"]["worldsweep.planners.tree"] = "as it was"
    (cp / "status.json").write_text(json.dumps(status))
    with pytest.raises(UserError, match=r"worldsweep\.planners\.tree has changed"):
        evaluations("eval.seed=1")
    assert len(evaluations("eval.seed=1 code=accept").plan({}).jobs) == 2
