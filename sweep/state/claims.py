"""Which sweep, or which SLURM job, means to make each run of a study."""

import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from worldsweep.store.errors import UserError
from worldsweep.store.format import FORMAT
from worldsweep.store.lease import Lease, Owner, holder, is_copy, leased
from worldsweep.sweep.state.scheduler import Scheduler

SWEEPS = ".sweeps"
LOCK_PATIENCE = 600  # seconds


class Claims(BaseModel):
    format: int = FORMAT
    jobs: dict[str, str | None]  # by the run's name. A local sweep has no jobs
    folder: str | None = None  # the sweep's
    cluster: str | None = None  # if the jobs went to another than the login node's


@dataclass(frozen=True)
class Sweep:
    """One launch. A local one holds a lease on this folder, and one on SLURM keeps its code and logs here."""

    path: Path

    @classmethod
    def new(cls, study: Path) -> "Sweep":
        path = study / SWEEPS / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"
        path.mkdir(parents=True)
        return cls(path)

    @property
    def job_name(self) -> str:
        return f"worldsweep-{self.path.name.rpartition('.')[2]}"

    @property
    def code(self) -> Path:
        return self.path / "code"

    @property
    def pins(self) -> Path:
        return self.path / "pins"

    @property
    def logs(self) -> Path:
        return self.path / "slurm"

    def log(self, job: str) -> Path:
        return self.logs / f"{job}_0_log.out"

    def on_slurm(self) -> bool:
        return self.logs.exists()

    def local_owner(self) -> Owner | None:
        return holder(self.path)

    def claim(self, lease: Lease, jobs: Mapping[str, str | None], cluster: str | None = None) -> None:
        lease.write(
            self.path / "claims.json",
            Claims(jobs=dict(jobs), folder=str(self.path.resolve()), cluster=cluster)
            .model_dump_json()
            .encode(),
        )

    @cached_property
    def claims(self) -> Claims:
        """Leases keep runs safe without these, so lost ones are no error."""
        try:
            return Claims.model_validate_json((self.path / "claims.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return Claims(jobs={})


def sweeps_of(study: Path) -> list[Sweep]:
    """Oldest first. Those that came along when the study was copied belong to the original."""
    sweeps = map(Sweep, sorted((study / SWEEPS).glob("[0-9]*")))
    return [sweep for sweep in sweeps if not is_copy(sweep.path, sweep.claims.folder)]


def job_names(sweeps: Iterable[Sweep]) -> dict[Scheduler, list[str]]:
    """Of those sweeps that are on SLURM, by whom to ask about them."""
    names: dict[Scheduler, list[str]] = {}
    for sweep in filter(Sweep.on_slurm, sweeps):
        names.setdefault(Scheduler(sweep.claims.cluster), []).append(sweep.job_name)
    return names


@contextmanager
def locked(study: Path) -> Iterator[Lease]:
    """For deciding who makes which runs."""
    with leased(study / SWEEPS, LOCK_PATIENCE) as lease:
        if not lease:
            raise UserError(f"another sweep has been planning in {study} for {LOCK_PATIENCE} s")
        yield lease


@contextmanager
def claimed_here(study: Path, names: list[str], seconds: float) -> Iterator[None]:
    sweep = Sweep.new(study)
    try:
        with leased(sweep.path, seconds=seconds) as lease:
            assert lease
            sweep.claim(lease, dict.fromkeys(names))
            yield
    finally:
        shutil.rmtree(sweep.path, ignore_errors=True)
