"""Stopping a study's jobs and local sweeps."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from worldsweep.runner.job import GRACE
from worldsweep.store.errors import UserError
from worldsweep.store.lease import holder, local_process
from worldsweep.sweep.local.pool import settle
from worldsweep.sweep.local.processes import kill_family
from worldsweep.sweep.state.claims import job_names, sweeps_of
from worldsweep.sweep.state.study_state import find_runs, survey

PATIENCE = 120  # seconds


def cancel(paths: list[Path]) -> int:
    """Gives how many runs were queued or running. Each saves first."""
    runs = find_runs(paths)
    studies = {run.study for run in runs}
    for path in paths:
        if outer := [study for study in studies if study in path.resolve().parents]:
            raise UserError(
                f"a job may hold runs of several conditions, so only a whole study is cancelled: {outer[0]}"
            )
    sweeps = [sweep for study in studies for sweep in sweeps_of(study)]
    live = [each.folder for each in survey(runs)[0] if each.live]
    names = job_names(sweeps)
    owners = [owner for sweep in sweeps if (owner := sweep.local_owner())]
    elsewhere = [f"process {owner.pid} on {owner.host}" for owner in owners if not owner.process()]
    # A run whose sweep has died is told directly, and killed if it does not hear.
    workers = [
        process
        for run in runs
        if run.read_status().state == "running" and (process := local_process(run.path))
    ]
    for process in [*filter(None, (owner.process() for owner in owners)), *workers]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()

    told_at = time.monotonic()
    deadline = told_at + PATIENCE
    grace = min([GRACE, *(owner.seconds for run in live if (owner := holder(run.path)))])
    while (
        any((queues := {each: each.queue(own) for each, own in names.items()}).values())
        or any(map(_lives, workers))
        or any(each.process() for each in owners)
    ):
        for process in workers if time.monotonic() > told_at + grace else ():
            kill_family(process)
        if time.monotonic() > deadline:
            raise UserError(f"they were told to stop, but some have not after {PATIENCE} s")
        # Again on each round, since a job may have been requeueing itself.
        for scheduler, jobs in queues.items():
            if arrays := {job.partition("_")[0] for job, entry in jobs.items() if entry.has_future}:
                scheduler.ask("scancel", "--quiet", *arrays)
        time.sleep(1)
    if elsewhere:
        raise UserError(f"a local sweep can be cancelled only on its own machine: {', '.join(elsewhere)}")
    for folder in live:
        settle(folder, "interrupted")
    return len(live)


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
