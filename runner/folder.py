"""A run's folder: its config and its status. Nothing here imports torch."""

import json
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

from worldsweep.runner.config import RunConfig, UserError
from worldsweep.runner.files import FORMAT, check_format
from worldsweep.runner.fingerprint import Fingerprint
from worldsweep.runner.lease import Lease
from worldsweep.store.migrations import migrated

State = Literal["queued", "running", "done", "diverged", "failed", "interrupted"]
EVALUATIONS = "evaluations"
MAPPING = TypeAdapter(dict[str, Any])


class Status(BaseModel):
    """The content of status.json."""

    format: int = FORMAT
    state: State = "queued"
    step: int = 0
    update: int = 0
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
        return [RunFolder(file.parent) for file in sorted((self.path / EVALUATIONS).glob("*/status.json"))]

    def validation_score(self) -> float:
        """The last, on the first task. A run that diverged has the worst there is."""
        if self.read_status().state == "diverged":
            return -math.inf
        path = self.path / "metrics.jsonl"
        with _readable(path):
            last = json.loads([line for line in path.read_text().splitlines() if '"validation/' in line][-1])
        task = next(key for key in last if key.startswith("validation/")).rpartition("/")[0]
        return float(last.get(f"{task}/success", last[f"{task}/return"]))

    def read_status(self) -> Status:
        path = self.path / "status.json"
        if not path.exists():
            return Status()
        with _readable(path):
            values = MAPPING.validate_json(path.read_bytes())
            check_format(values.get("format"), path)
            return Status.model_validate(values)

    def seconds_since_status(self) -> float:
        return time.time() - (self.path / "status.json").stat().st_mtime

    def write_status(self, lease: Lease, status: Status) -> None:
        lease.write(self.path / "status.json", status.model_dump_json(indent=2).encode() + b"\n")

    def read_config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        with _readable(path):
            return migrated(MAPPING.validate_python(yaml.load(path.read_bytes(), yaml.CSafeLoader)))

    def write_config(self, lease: Lease, config: RunConfig) -> None:
        text = yaml.dump(config.model_dump(), Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False)
        lease.write(self.path / "config.yaml", text.encode())


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, yaml.YAMLError, FileNotFoundError, IndexError):
        raise UserError(
            f"{path} is damaged or missing. Restore it, or move its folder out of the study to run it again"
        ) from None
