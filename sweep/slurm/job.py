"""What runs inside a SLURM job: a pool over the job's runs, which saves before the job is stopped."""

import os
import signal
import sys
from pathlib import Path

import submitit

from worldsweep.runner.job import Job
from worldsweep.store.config import SlurmConfig
from worldsweep.store.fingerprint import fingerprint
from worldsweep.store.folder import RunFolder
from worldsweep.store.lease import JOB_VARIABLE
from worldsweep.store.sources import PINS_VARIABLE
from worldsweep.sweep.local.pool import Pool, settle
from worldsweep.sweep.local.processes import preload
from worldsweep.sweep.state import scheduler
from worldsweep.sweep.state.claims import Sweep
from worldsweep.sweep.tracking.uploader import uploading


class SlurmJob(submitit.helpers.Checkpointable):
    """Requeued, it is called with the same runs, whose folders say what is left to do."""

    def __init__(self, sweep: Sweep, searched: list[str]) -> None:
        """Modules that are imported by name are not in the snapshot, and are looked for in `searched`."""
        self.snapshot, self.pins, self.searched = sweep.code, sweep.pins, searched

    def __call__(self, runs: list[Job]) -> None:
        os.environ[JOB_VARIABLE] = job = submitit.JobEnvironment().job_id
        os.environ[PINS_VARIABLE] = str(self.pins)
        sys.path += self.searched
        cluster, requeue = runs[0].config.cluster, signal.getsignal(signal.SIGUSR2)
        assert isinstance(cluster, SlurmConfig)
        assert callable(requeue)
        runs = [run for run in runs if _is_left(run.folder, job) and self._has_its_code(run)]
        pool = Pool(runs, cluster.runs_per_job * cluster.threads)
        for number in (signal.SIGUSR2, signal.SIGTERM):
            signal.signal(number, pool.hear)
        preload(run.config for run in runs)
        with uploading(runs, pool.signals):
            pool.run(lambda folder: print(f"{folder.name}: {folder.read_status().state}"), lambda _: None)
        if pool.signals and any(_is_left(run.folder, job) for run in runs):
            if signal.SIGTERM not in pool.signals or _only_warned(job):
                requeue(signal.SIGUSR2, None)
            sys.exit(128 + signal.SIGTERM)
        if failed := [run.folder.name for run in runs if run.folder.read_status().state == "failed"]:
            sys.exit(f"failed: {', '.join(failed)}")  # so that SLURM's accounts and mail say so too

    def _has_its_code(self, run: Job) -> bool:
        if not Path(__file__).is_relative_to(self.snapshot):
            cause = f"its job imported worldsweep from {Path(__file__).parents[1]}, not from {self.snapshot}"
        elif changed := fingerprint(run.code.modules).changes_since(run.code):
            cause = f"the code of {', '.join(changed)} changed after it was submitted"
        else:
            return True
        settle(run.folder, "failed", cause)
        return False


def _is_left(folder: RunFolder, job: str) -> bool:
    status = folder.read_status()
    failed_here = status.state == "failed" and any(each.get("job") == job for each in status.provenance[-1:])
    return not status.finished and not failed_here


def _only_warned(job: str) -> bool:
    """A cancelled or requeued job is COMPLETING by now. One in a preemption's grace time is still RUNNING."""
    try:
        entry = scheduler.Scheduler().queue([os.environ["SLURM_JOB_NAME"]]).get(job)
    except scheduler.NoAnswer:
        return False
    return entry is not None and entry.state == "RUNNING"
