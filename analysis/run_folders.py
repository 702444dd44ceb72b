"""Reading worldsweep's own run folders."""

import io
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import ReportError, listing
from worldsweep.store.migrations import migrated
from worldsweep.store.secrets import masked
from worldsweep.store.settings import condition_of

FORMAT = 1
TAIL = 1 << 16  # bytes of metrics.jsonl, which hold its last row
EPISODE_METRICS = ("return", "success", "length")
EPISODE_KEYS = ["split", "task", "step", "update", "episode"]


class Damaged(ReportError):
    pass


@dataclass
class StoredRun:
    """Or one of a run's later evaluations."""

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
        return cls(path, migrated(config), status)

    @property
    def name(self) -> str:
        return "/".join(self.path.parts[-4 if self.path.parent.name == "evaluations" else -2 :])

    @property
    def state(self) -> str:
        return self.status["state"]

    @property
    def finished(self) -> bool:
        return self.state in ("done", "diverged")

    @cached_property
    def evaluations(self) -> list["StoredRun"]:
        return [StoredRun.read(file.parent) for file in sorted(self.path.glob("evaluations/*/status.json"))]

    @cached_property
    def code(self) -> list[dict[str, str]]:
        """Each version that it ran with: the digests of its modules, packages and files."""
        return [
            code["modules"]
            | {
                f"the {kind} {name}": digest
                for kind in ("package", "file")
                for name, digest in code.get(f"{kind}s", {}).items()
            }
            for code in self.status.get("code", [])
        ]

    @cached_property
    def tested(self) -> dict[str, float]:
        """The means that its test logged, by task and then measure, as in `train/return`."""
        try:
            with (path := self.path / "metrics.jsonl").open("rb") as file:
                file.seek(max(0, path.stat().st_size - TAIL))
                last = dict(json.loads(file.read().splitlines()[-1]))
        except (FileNotFoundError, IndexError, ValueError, TypeError):
            return {}
        return {key.removeprefix("test/"): value for key, value in last.items() if key.startswith("test/")}

    def outcome(self) -> object:
        """Equal for two copies of one run."""
        file = self.path / "episodes.csv"
        rows = file.read_bytes().splitlines() if self.state == "done" and file.exists() else []
        return self.state, [row for row in rows if b",test," in row]

    def settings(self) -> dict[str, Any]:
        """What makes its scores measure what they do, by dotted key."""
        scoring = {
            f"eval.{key}": str(masked(self.config["eval"].get(key) or {})) for key in ("planner", "env")
        }
        return condition_of(self.config) | scoring

    def episodes(self, reading: Reading) -> tuple[pd.DataFrame, str]:
        """Rows of EPISODE_KEYS and score, and the name of the metric."""
        if reading.metric not in (None, *EPISODE_METRICS):
            return self._logged(str(reading.metric)), str(reading.metric)
        file = self.path / "episodes.csv"
        try:
            if not (content := file.read_bytes()).endswith((b"\n", b"\r")):
                raise _damaged(file)
            table = pd.read_csv(io.BytesIO(content), dtype={"task": str, "split": str})
            metric = reading.metric or ("success" if table["success"].notna().any() else "return")
            if metric == "success" and len(table) and table[metric].isna().all():
                raise ReportError(f"{self.name} has no success, only a return. Valid choices: return, length")
            table = table[EPISODE_KEYS].assign(score=table[metric].astype(float))
        except (ValueError, KeyError, FileNotFoundError):
            raise _damaged(file) from None
        if (bad := ~np.isfinite(table["score"])).any():
            raise _damaged(f"{file}, row {bad.argmax() + 2}: the {metric} is not a finite number, so it")
        if self.state == "done":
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
            raise _damaged(f"{file} does not hold its {expected} test episodes, once each, so it")
        for task, scores in tasks.items():
            mean = math.fsum(scores.values()) / expected
            if not math.isclose(mean, self.tested.get(f"{task}/{metric}", mean), rel_tol=1e-6, abs_tol=1e-9):
                raise _damaged(f"{file} disagrees with metrics.jsonl on {task}, so it")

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


def _damaged(what: Path | str) -> Damaged:
    return Damaged(
        f"{what} is damaged or missing. Restore it, or move its folder out of the study and repeat the "
        "command that made it"
    )
