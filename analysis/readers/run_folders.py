"""Reading worldsweep's own run folders."""

import csv
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import ReportError, listing
from worldsweep.store.conditions import condition_of
from worldsweep.store.config import SuiteConfig
from worldsweep.store.folder import CONFIG, RunFolder, StoredRun, damaged
from worldsweep.store.records import EPISODES, METRICS
from worldsweep.store.secrets import masked

EPISODE_METRICS = ("return", "success", "length")
TIME = "time/seconds"


class Evaluation(NamedTuple):
    """The episodes that were played on one task at one time. Pandas is too slow for thousands of these."""

    split: str
    task: str
    step: int
    update: int
    episodes: list[int]
    scores: list[float]

    @property
    def mean(self) -> float:
        return math.fsum(self.scores) / len(self.scores)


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

    def episodes(self, reading: Reading) -> tuple[list[Evaluation], str]:
        """And the name of the metric."""
        if reading.metric not in (None, *EPISODE_METRICS):
            return self._logged(str(reading.metric)), str(reading.metric)
        file, found = self.path / EPISODES, dict[tuple[str, ...], Evaluation]()
        try:
            if not (content := file.read_bytes()).endswith((b"\n", b"\r")):
                raise damaged(file)
            header, *rows = filter(None, csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
            has_success = any(map(itemgetter(header.index("success")), rows))
            metric = reading.metric or ("success" if has_success else "return")
            if metric == "success" and rows and not has_success:
                raise ReportError(f"{self.name} has no success, only a return. Valid choices: return, length")
            key_of = itemgetter(*map(header.index, Evaluation._fields[:4]))
            episode, column = header.index("episode"), header.index(metric)
            for number, row in enumerate(rows, 2):
                if len(row) != len(header):
                    raise damaged(file)
                if not math.isfinite(score := float(row[column] or "nan")):
                    raise damaged(f"{file}, row {number}: the {metric} is not a finite number, so it")
                if (key := key_of(row)) not in found:
                    found[key] = Evaluation(key[0], key[1], int(key[2]), int(key[3]), [], [])
                found[key].episodes.append(int(row[episode]))
                found[key].scores.append(score)
        except (ValueError, IndexError, csv.Error, FileNotFoundError):
            raise damaged(file) from None
        if self.status.state == "done":
            self._check_test([each for each in found.values() if each.split == "test"], metric, file)
        return [*found.values()], metric

    def _check_test(self, test: list[Evaluation], metric: str, file: Path) -> None:
        """Against its settings, and against the means that it logged apart from this file."""
        expected, tasks = self.config["eval"].get("episodes", 1), {each.task for each in test}
        logged = {key.removesuffix("/return") for key in self.tested if key.endswith("/return")}
        if (
            not test
            or len(test) != len(tasks | logged)
            or len(test) != len(tasks)
            or any(not len(each.episodes) == len({*each.episodes}) == expected for each in test)
        ):
            raise damaged(f"{file} does not hold its {expected} test episodes, once each, so it")
        for each in test:
            mean = self.tested.get(f"{each.task}/{metric}", each.mean)
            if not math.isclose(each.mean, mean, rel_tol=1e-6, abs_tol=1e-9):
                raise damaged(f"{file} disagrees with metrics.jsonl on {each.task}, so it")

    def _logged(self, metric: str) -> list[Evaluation]:
        """A key of metrics.jsonl, as if it were evaluated: its last value is the score."""
        file, rows = self.path / METRICS, self.folder.read_metrics()
        if not file.exists():
            raise damaged(file)
        try:
            found = [
                Evaluation("validation", "train", row["step"], row["update"], [0], [float(row[metric])])
                for row in rows
                if metric in row
            ]
        except (ValueError, KeyError, TypeError):
            raise damaged(file) from None
        if not found and self.status.state == "done" and self.status.update:
            keys = dict.fromkeys([*EPISODE_METRICS, *(key for row in rows for key in row)])
            raise ReportError(f"{self.name} has no metric '{metric}'. Valid choices: {listing(keys, 40)}")
        return found + [last._replace(split="test") for last in found[-1:]]
