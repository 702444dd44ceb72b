"""`worldsweep cancel`."""

import argparse
import time
from contextlib import suppress
from pathlib import Path

import psutil

from worldsweep.runner.job import GRACE
from worldsweep.store.errors import UserError
from worldsweep.store.lease import holder, local_process
from worldsweep.sweep.local.pool import settle
from worldsweep.sweep.local.processes import kill_family
from worldsweep.sweep.state import scheduler
from worldsweep.sweep.state.claims import sweeps_of
from worldsweep.sweep.state.study_state import find_runs, survey

PATIENCE = 120  # seconds


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep cancel",
        description="Stop a study's jobs and local sweeps. Each run saves, and can go on later.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="STUDY")
    return parser


def main(arguments: list[str]) -> None:
    paths = parser().parse_args(arguments).paths
    runs = find_runs(paths)
    studies = {run.study for run in runs}
    for path in paths:
        if outer := [study for study in studies if study in path.resolve().parents]:
            raise UserError(
                f"a job may hold runs of several conditions, so only a whole study is cancelled: {outer[0]}"
            )
    sweeps = [sweep for study in studies for sweep in sweeps_of(study)]
    live = [each.folder for each in survey(runs)[0] if each.live]
    names = [sweep.job_name for sweep in sweeps if sweep.on_slurm()]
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
        (jobs := scheduler.queue(names))
        or any(map(_lives, workers))
        or any(each.process() for each in owners)
    ):
        for process in workers if time.monotonic() > told_at + grace else ():
            kill_family(process)
        if time.monotonic() > deadline:
            raise UserError(f"they were told to stop, but some have not after {PATIENCE} s")
        # Again on each round, since a job may have been requeueing itself.
        if arrays := {job.partition("_")[0] for job, entry in jobs.items() if entry.has_future}:
            scheduler.ask("scancel", "--quiet", *arrays)
        time.sleep(1)
    if elsewhere:
        raise UserError(f"a local sweep can be cancelled only on its own machine: {', '.join(elsewhere)}")
    for folder in live:
        settle(folder, "interrupted")
    print(
        f"Cancelled {len(live)} run(s). The command that started them goes on from there."
        if live
        else "Nothing was queued or running."
    )


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
