"""A run's folder: its config, its status, and who owns it. Nothing here imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter

from worldsweep.runner.config import RunConfig, UserError
from worldsweep.runner.files import FORMAT, check_format, replacing
from worldsweep.runner.fingerprint import Fingerprint

State = Literal["queued", "running", "done", "diverged", "failed", "interrupted"]
MAPPING = TypeAdapter(dict[str, Any])


class Status(BaseModel):
    """The content of status.json."""

    format: int = FORMAT
    state: State = "queued"
    step: int = 0
    update: int = 0
    progress: float = 0.0
    error: str | None = None
    precision: str | None = None  # these two as the run started
    threads: int | None = None
    seconds: float = 0.0
    code: list[Fingerprint] = []  # more than one only after code=accept
    provenance: list[dict[str, Any]] = []  # one for each attempt

    @property
    def finished(self) -> bool:
        return self.state in ("done", "diverged")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.pt"

    @contextmanager
    def owned(self, patience: float = 0.0) -> Iterator[bool]:
        """Gives False if another process has the run. The system frees a dead process's lock."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=patience)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def is_live(self) -> bool:
        with self.owned() as ours:
            return not ours

    def holds_work(self) -> bool:
        """Whether there are numbers here, or soon will be, that others could get mixed with."""
        return self.read_status().finished or self.checkpoint.exists() or self.is_live()

    def read_status(self) -> Status:
        path = self.path / "status.json"
        if not path.exists():
            return Status()
        with _readable(path):
            values = MAPPING.validate_json(path.read_bytes())
            check_format(values.get("format"), path)
            return Status.model_validate(values)

    def write_status(self, status: Status) -> None:
        with replacing(self.path / "status.json") as file:
            file.write(status.model_dump_json(indent=2).encode() + b"\n")

    def read_config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        with _readable(path):
            return MAPPING.validate_python(yaml.load(path.read_bytes(), yaml.CSafeLoader))

    def write_config(self, config: RunConfig) -> None:
        with replacing(self.path / "config.yaml") as file:
            yaml.safe_dump(config.model_dump(), file, encoding="utf-8", allow_unicode=True, sort_keys=False)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, yaml.YAMLError, FileNotFoundError):
        raise UserError(
            f"{path} is damaged or missing. Restore it, or move its folder out of the study to run it again"
        ) from None
