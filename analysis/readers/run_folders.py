"""Reading worldsweep's own run folders."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import ReportError, listing
from worldsweep.store.conditions import condition_of
from worldsweep.store.config import SuiteConfig
from worldsweep.store.folder import CONFIG, RunFolder, StoredRun, damaged
from worldsweep.store.records import EPISODES, METRICS
from worldsweep.store.secrets import masked

EPISODE_METRICS = ("return", "success", "length")
EPISODE_KEYS = ["split", "task", "step", "update", "episode"]
TIME = "time/seconds"


def task_key(config: Mapping[str, Any]) -> tuple[str, str] | None:
    """The group and setting that name a run's task, if any does."""
    if config.get("suite"):
        return "suite", "task"
    setting = "task" if config["env"].get("name") == "dmc" else "id"
    return ("env", setting) if config["env"].get(setting) else None


def environment_of(config: Mapping[str, Any]) -> str:
    group, setting = task_key(config) or ("env", "name")
    return str(config[group].get(setting))


@dataclass(frozen=True)
class ScoredRun(StoredRun):
    """Or one of a run's later evaluations."""

    suite: SuiteConfig | None = None

    @classmethod
    def read(cls, path: Path) -> "ScoredRun":
        folder = RunFolder(path)
        status, config = folder.read_status(), folder.read_config()
        if not isinstance(config.get("seed"), int) or not all(
            isinstance(config.get(key), dict) for key in ("eval", "env")
        ):
            raise damaged(path / CONFIG)
        try:
            suite = SuiteConfig.model_validate(config["suite"]) if config.get("suite") else None
        except ValidationError:
            raise damaged(path / CONFIG) from None
        return cls(folder, config, status, suite)

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def finished(self) -> bool:
        return self.status.finished

    @cached_property
    def evaluations(self) -> list["ScoredRun"]:
        return [ScoredRun.read(each.path) for each in self.folder.evaluations()]

    @cached_property
    def code(self) -> list[dict[str, str]]:
        """Each version that it ran with: the digests of its modules, packages and files."""
        return [
            code.modules
            | {f"the package {name}": version for name, version in code.packages.items()}
            | {f"the file {name}": digest for name, digest in code.files.items()}
            for code in self.status.code
        ]

    @cached_property
    def tested(self) -> dict[str, float]:
        return self.folder.test_metrics()

    def outcome(self) -> object:
        """Equal for two copies of one run."""
        file = self.path / EPISODES
        rows = file.read_bytes().splitlines() if self.status.state == "done" and file.exists() else []
        return self.status.state, [row for row in rows if b",test," in row]

    def settings(self) -> dict[str, Any]:
        """What makes its scores measure what they do, by dotted key."""
        scoring = {
            f"eval.{key}": str(masked(self.config["eval"].get(key) or {})) for key in ("planner", "env")
        }
        config = {key: value for key, value in self.config.items() if key != "suite" or value}
        return condition_of(config) | scoring

    def seconds(self) -> dict[int, float]:
        """How long it had run when it last logged each update."""
        return {
            row["update"]: row[TIME] for row in self.folder.read_metrics() if {"update", TIME} <= row.keys()
        }

    def episodes(self, reading: Reading) -> tuple[pd.DataFrame, str]:
        """Rows of EPISODE_KEYS and score, and the name of the metric."""
        if reading.metric not in (None, *EPISODE_METRICS):
            return self._logged(str(reading.metric)), str(reading.metric)
        file = self.path / EPISODES
        try:
            if not (content := file.read_bytes()).endswith((b"\n", b"\r")):
                raise damaged(file)
            table = pd.read_csv(io.BytesIO(content), dtype={"task": str, "split": str})
            metric = reading.metric or ("success" if table["success"].notna().any() else "return")
            if metric == "success" and len(table) and table[metric].isna().all():
                raise ReportError(f"{self.name} has no success, only a return. Valid choices: return, length")
            table = table[EPISODE_KEYS].assign(score=table[metric].astype(float))
        except (ValueError, KeyError, FileNotFoundError):
            raise damaged(file) from None
        if (bad := ~np.isfinite(table["score"])).any():
            raise damaged(f"{file}, row {bad.argmax() + 2}: the {metric} is not a finite number, so it")
        if self.status.state == "done":
            self._check_test(table, metric, file)
        return table, metric

    def _check_test(self, table: pd.DataFrame, metric: str, file: Path) -> None:
        """Against its settings, and against the means that it logged apart from this file."""
        tasks: dict[str, dict[int, float]] = {key[:-7]: {} for key in self.tested if key.endswith("/return")}
        test, expected = table[table["split"] == "test"], self.config["eval"].get("episodes", 1)
        for task, episode, score in zip(
            *(test[key].tolist() for key in ("task", "episode", "score")), strict=True
        ):
            tasks.setdefault(task, {})[episode] = score
        if (
            not tasks
            or len(test) != expected * len(tasks)
            or any(len(each) != expected for each in tasks.values())
        ):
            raise damaged(f"{file} does not hold its {expected} test episodes, once each, so it")
        for task, scores in tasks.items():
            mean = math.fsum(scores.values()) / expected
            if not math.isclose(mean, self.tested.get(f"{task}/{metric}", mean), rel_tol=1e-6, abs_tol=1e-9):
                raise damaged(f"{file} disagrees with metrics.jsonl on {task}, so it")

    def _logged(self, metric: str) -> pd.DataFrame:
        """A key of metrics.jsonl, as if it were evaluated: its last value is the score."""
        file, rows = self.path / METRICS, self.folder.read_metrics()
        if not file.exists():
            raise damaged(file)
        try:
            found = [(row["step"], row["update"], float(row[metric])) for row in rows if metric in row]
        except (ValueError, KeyError, TypeError):
            raise damaged(file) from None
        if not found and self.status.state == "done" and self.status.update:
            keys = dict.fromkeys([*EPISODE_METRICS, *(key for row in rows for key in row)])
            raise ReportError(f"{self.name} has no metric '{metric}'. Valid choices: {listing(keys, 40)}")
        table = pd.DataFrame(found, columns=["step", "update", "score"]).assign(task="train", episode=0)
        return pd.concat([table.assign(split="validation"), table.tail(1).assign(split="test")])
