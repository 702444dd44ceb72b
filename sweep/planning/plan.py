"""What a launch has to do, and what it leaves alone."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rich.filesize import decimal

from worldsweep.runner.job import Job
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.folder import RunFolder, Status
from worldsweep.store.lease import leased
from worldsweep.sweep.state.study_state import StudyState


class Checked(NamedTuple):
    """What the preflight finds."""

    config: RunConfig  # complete
    code: Fingerprint
    gpus: int  # how many it may choose among
    kept_bytes: int  # on disk when it has finished
    passing_bytes: int  # more, until then
    defaults: dict[str, Any]  # of the parts' classes
    warnings: list[str]


Check = Callable[[RunConfig], Checked]


def once_for_all_seeds(check: Check) -> Check:
    known: dict[str, Checked] = {}

    def checked(config: RunConfig) -> Checked:
        if (key := repr(config.model_dump(exclude={"seed"}))) not in known:
            known[key] = check(config)
        return known[key]._replace(config=known[key].config.model_copy(update={"seed": config.seed}))

    return checked


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)  # still to do
    finished: list[RunFolder] = field(default_factory=list)
    live: list[RunFolder] = field(default_factory=list)  # running, or waiting in SLURM's queue
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # of the parts
    before: dict[RunFolder, Status] = field(default_factory=dict)
    kept_bytes: int = 0
    passing_bytes: int = 0

    def add(self, job: Job, checked: Checked, survey: StudyState) -> None:
        """A run that waits in another local sweep goes to whichever reaches it first."""
        found = survey.find(job.folder)
        if found.state == "queued" and found.job and survey.doubt and job.config.cluster.name == "slurm":
            raise UserError(f"cannot tell which runs are still in the queue, because {survey.doubt}")
        if found.status.finished:
            self.finished.append(job.folder)
        elif found.state == "running" or (found.live and found.job and not survey.doubt):
            self.live.append(job.folder)
        else:
            self.jobs.append(job)
            self.warnings += [text for text in checked.warnings if text not in self.warnings]
            self.before[job.folder] = found.status
            if not job.folder.trained:
                self.kept_bytes += checked.kept_bytes
                self.passing_bytes = max(self.passing_bytes, checked.passing_bytes)

    def mark_queued(self, job: Job) -> None:
        """Unless a process has begun it since it was planned."""
        folder, before = job.folder, self.before[job.folder]
        with leased(folder.path, seconds=job.config.cluster.lease_seconds) as lease:
            if lease and folder.read_status() == before:
                status = before.model_copy(update={"state": "queued", "error": None})
                if not folder.has_checkpoint():
                    folder.write_config(lease, job.config)
                    status.code = [job.code]
                folder.write_status(lease, status)

    def disk(self, study: Path) -> str:
        free = shutil.disk_usage(study).free
        warning = " That may not be enough." if free < self.kept_bytes + self.passing_bytes else ""
        return (
            f"Disk: about {decimal(self.kept_bytes)} in the end, and up to {decimal(self.passing_bytes)} "
            f"more for each run in progress. {decimal(free)} is free.{warning}"
        )
