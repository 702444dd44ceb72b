"""Reading worldsweep's own run folders."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import ReportError, listing

FORMAT = 1
NOT_CONDITION = frozenset(
    {"seed", "study", "root", "device", "cluster", "wandb", "eval", "code", "log_every", "checkpoint_every"}
)
EPISODE_METRICS = ("return", "success", "length")
EPISODE_KEYS = ["split", "task", "step", "update", "episode"]


@dataclass
class StoredRun:
    path: Path
    config: dict[str, Any]
    status: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        file = path / "status.json"
        try:
            status = json.loads(file.read_bytes())
            if status["format"] != FORMAT:
                raise ReportError(
                    f"{file} has format {status['format']}, and this worldsweep reads format {FORMAT}: "
                    "upgrade it"
                )
            str(status["state"]), int(status["step"])
            file = path / "config.yaml"
            config = yaml.load(file.read_bytes(), yaml.CSafeLoader)
            int(config["seed"]), dict(config["eval"]), dict(config["env"])
        except (ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError, FileNotFoundError):
            raise _damaged(file) from None
        return cls(path, config, status)

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def state(self) -> str:
        return self.status["state"]

    def settings(self) -> dict[str, Any]:
        """What makes its scores measure what they do, by dotted key."""
        values = {key: value for key, value in self.config.items() if key not in NOT_CONDITION}
        scoring = {key: str(self.config["eval"].get(key) or "{}") for key in ("planner", "env")}
        return dict(_flatten(values | {"eval": scoring}))

    def episodes(self, reading: Reading) -> tuple[pd.DataFrame, str]:
        """Rows of EPISODE_KEYS and score, and the name of the metric."""
        if reading.metric not in (None, *EPISODE_METRICS):
            return self._logged(str(reading.metric)), str(reading.metric)
        files = {"": self.path / "episodes.csv"}
        files |= {
            f"/{file.parent.name}": file for file in sorted(self.path.glob("evaluations/*/episodes.csv"))
        }
        tables, metric = [], reading.metric
        for suffix, file in files.items():
            try:
                table = pd.read_csv(file, dtype={"task": str, "split": str})
                metric = metric or ("success" if table["success"].notna().any() else "return")
                table = table[EPISODE_KEYS].assign(score=table[metric].astype(float))
            except (ValueError, KeyError, FileNotFoundError):
                raise _damaged(file) from None
            if (bad := ~np.isfinite(table["score"])).any():
                raise ReportError(f"{file}, row {bad.argmax() + 2}: the {metric} is not a finite number")
            tables.append(table.assign(task=table["task"] + suffix) if suffix else table)
        return pd.concat(tables), str(metric)

    def _logged(self, metric: str) -> pd.DataFrame:
        """A key of metrics.jsonl, as if it were evaluated: its last value is the score."""
        file = self.path / "metrics.jsonl"
        try:
            rows = [json.loads(line) for line in file.read_bytes().splitlines()]
            found = [(row["step"], row["update"], float(row[metric])) for row in rows if metric in row]
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            raise _damaged(file) from None
        if not found and self.state == "done" and self.status.get("update"):
            keys = dict.fromkeys([*EPISODE_METRICS, *(key for row in rows for key in row)])
            raise ReportError(f"{self.name} has no metric '{metric}'. Valid choices: {listing(keys, 40)}")
        table = pd.DataFrame(found, columns=["step", "update", "score"]).assign(task="train", episode=0)
        return pd.concat([table.assign(split="validation"), table.tail(1).assign(split="test")])


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and not str(key).endswith("kwargs"):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _damaged(file: Path) -> ReportError:
    return ReportError(f"{file} is damaged or missing. Restore it, or move its run out of the study")
