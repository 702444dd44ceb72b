"""Studies and tables written by hand, with no help from the runner."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def published(name):
    if not (SHARED_DATA / name).exists():
        pytest.skip("the published data is not here")
    return SHARED_DATA / name


def table(**conditions):
    return pd.DataFrame(
        [(name, score) for name, scores in conditions.items() for score in scores],
        columns=["condition", "score"],
    )


def write_run(
    study,
    augment,
    seed,
    score,
    *,
    state="done",
    tasks=("train",),
    code="a1",
    success=False,
    name=None,
    **settings,
):
    """Test returns lie around `score`. Validation returns rise to 1000 above it, and must never count."""
    folder = Path(study, name or f"planet-{augment}", f"seed{seed}")
    folder.mkdir(parents=True)
    config = {
        "seed": seed,
        "steps": 200,
        "study": str(study),
        "recipe": "tuned",
        "agent": {"name": "planet", "rate": 0.1},
        "env": {"name": "pendulum"},
        "augment": {"name": augment},
        "eval": {"episodes": 2, "seed": 0, "planner": {}, "env": {}},
    }
    for key, value in settings.items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    (folder / "config.yaml").write_text(yaml.dump(config))
    status = {
        "format": 1,
        "state": state,
        "step": 200,
        "update": 20,
        "error": None if state == "done" else "it broke",
    }
    (folder / "status.json").write_text(
        json.dumps(status | {"code": [{"hash": code, "modules": {"model": code}}]})
    )
    rows = ["step,update,split,task,episode,return,success,length"]
    for task in tasks:
        rows += [
            f"{step},{step // 10},validation,{task},0,{score + 5 * step},{'0' * success},9"
            for step in (100, 200)
        ]
        rows += [f"200,20,test,{task},{n},{score + 2 * n - 1},{str(n) * success},9" for n in range(2)]
    (folder / "episodes.csv").write_text("\n".join(rows) + "\n")
    (folder / "metrics.jsonl").write_text(
        "".join(
            json.dumps({"step": 10 * n, "update": n, "loss": seed + 1 / n, "time/seconds": 3 * n}) + "\n"
            for n in (10, 20)
        )
    )
    return folder
