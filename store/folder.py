"""A run's folder. Whatever reads a run's config, status or metrics does so through this."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, TypeAdapter

from worldsweep.store.conditions import condition_of, differing
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import Damaged, UserError, near
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.format import FORMAT, check_format
from worldsweep.store.lease import Lease
from worldsweep.store.migrations import migrated_config
from worldsweep.store.records import EPISODES, METRICS

State = Literal["queued", "running", "done", "diverged", "failed", "interrupted"]
EVALUATIONS, STATUS, CONFIG = "evaluations", "status.json", "config.yaml"
TAIL = 1 << 16  # bytes of metrics.jsonl, which hold its last row
MAPPING = TypeAdapter(dict[str, Any])


class Status(BaseModel):
    """The content of status.json."""

    format: int = FORMAT
    state: State = "queued"
    step: int = 0
    update: int = 0
    earlier_steps: int = 0  # of the run that it started from, which `step` includes
    progress: float = 0.0
    score: float | None = None  # of the latest evaluation of the first task
    error: str | None = None
    id: str | None = None  # random, and new when a run is made again
    saved_rows: int = 0  # of metrics.jsonl, which no resume will write again
    precision: str | None = None  # these two as the run started
    threads: int | None = None
    seconds: float = 0.0
    code: list[Fingerprint] = []  # more than one only after code=accept
    provenance: list[dict[str, Any]] = []  # one for each attempt
    warnings: list[str] = []  # that the sweep repeats when it ends

    @property
    def finished(self) -> bool:
        return self.state in ("done", "diverged")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def trained(self) -> "RunFolder | None":
        """The run that this is an evaluation of."""
        return RunFolder(self.path.parents[1]) if self.path.parent.name == EVALUATIONS else None

    @property
    def study(self) -> Path:
        """A run that was copied under a name of its own is its own study."""
        path = (self.trained or self).path
        return path.parents[1] if re.fullmatch(r"seed\d+", path.name) else path

    @property
    def name(self) -> str:
        return "/".join(self.path.parts[-4 if self.trained else -2 :])

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.pt"

    @property
    def previous_checkpoint(self) -> Path:
        return self.checkpoint.with_name("previous.pt")

    def has_checkpoint(self) -> bool:
        return self.checkpoint.exists() or self.previous_checkpoint.exists()

    def evaluations(self) -> list["RunFolder"]:
        return [RunFolder(file.parent) for file in sorted((self.path / EVALUATIONS).glob(f"*/{STATUS}"))]

    def validation_score(self) -> float:
        """The last, on the first task. A run that diverged has the worst there is."""
        if self.read_status().state == "diverged":
            return -math.inf
        validations = [
            row for row in self.read_metrics() if any(key.startswith("validation/") for key in row)
        ]
        if not validations:
            raise damaged(self.path / METRICS)
        last = validations[-1]
        task = next(key for key in last if key.startswith("validation/")).rpartition("/")[0]
        return float(last.get(f"{task}/success", last[f"{task}/return"]))

    def metric_lines(self) -> list[bytes]:
        """The rows of metrics.jsonl that have been written whole."""
        path = self.path / METRICS
        return path.read_bytes().split(b"\n")[:-1] if path.exists() else []

    def read_metrics(self) -> list[dict[str, Any]]:
        with _readable(self.path / METRICS):
            return [MAPPING.validate_json(line) for line in self.metric_lines()]

    def test_metrics(self) -> dict[str, float]:
        """The means that its test logged, by task and then measure, as in `train/return`."""
        try:
            with (path := self.path / METRICS).open("rb") as file:
                file.seek(max(0, path.stat().st_size - TAIL))
                last = MAPPING.validate_json(file.read().splitlines()[-1])
        except (FileNotFoundError, IndexError, ValueError):
            return {}
        return {key.removeprefix("test/"): value for key, value in last.items() if key.startswith("test/")}

    def read_status(self) -> Status:
        path = self.path / STATUS
        if not path.exists():
            return Status()
        with _readable(path):
            values = MAPPING.validate_json(path.read_bytes())
            check_format(values.get("format"), path)
            return Status.model_validate(values | {"format": FORMAT, "state": values["state"]})

    def seconds_since_status(self) -> float:
        return time.time() - (self.path / STATUS).stat().st_mtime

    def write_status(self, lease: Lease, status: Status) -> None:
        lease.write(self.path / STATUS, status.model_dump_json(indent=2).encode() + b"\n")

    def read_config(self) -> dict[str, Any]:
        path = self.path / CONFIG
        with _readable(path):
            return migrated_config(MAPPING.validate_python(yaml.load(path.read_bytes(), yaml.CSafeLoader)))

    def write_config(self, lease: Lease, config: RunConfig) -> None:
        text = yaml.dump(config.model_dump(), Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False)
        lease.write(self.path / CONFIG, text.encode())


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    config: dict[str, Any]
    status: Status

    def changes(self, config: RunConfig, code: Fingerprint) -> list[str]:
        """How `config` and `code` differ from what made this run."""
        then, now = condition_of(self.config), condition_of(config.model_dump())
        settings = [f"{key} was {then.get(key)} and is now {now.get(key)}" for key in differing(then, now)]
        return settings + [f"the code of {module}" for module in code.changes_since(*self.status.code)]


def source_of(config: RunConfig) -> RunFolder:
    """The finished run whose weights a run with `init` starts from."""
    assert config.source
    source = RunFolder(config.source)
    if not (source.path / STATUS).exists():
        raise UserError(f"init: there is no run {near(source.path)} for seed {config.seed} to start from")
    if (state := source.read_status().state) != "done":
        raise UserError(f"init: {near(source.path)} must be done, and its state is {state}")
    if not source.checkpoint.exists():
        raise UserError(f"init: {near(source.path)} has no checkpoint, and so no weights")
    return source


def is_run(path: Path) -> bool:
    """By its name; or, once it has been copied under another, by its files."""
    wanted = [STATUS] if re.fullmatch(r"seed\d+", path.name) else [STATUS, CONFIG, METRICS, EPISODES]
    return path.parent.name != EVALUATIONS and all((path / name).exists() for name in wanted)


def damaged(what: Path | str) -> Damaged:
    return Damaged(
        f"{what} is damaged or missing. Restore it, or move its folder out of the study and repeat the "
        "command that made it"
    )


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, RecursionError, yaml.YAMLError, FileNotFoundError):
        raise damaged(path) from None
