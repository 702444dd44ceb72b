"""The process that copies a sweep's runs to W&B. Training never waits for it."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from worldsweep.runner.job import Job
from worldsweep.sweep.local.processes import call, deaf_to_signals, kill_family

PATIENCE, HURRY = 60.0, 3.0  # seconds for the last rows: when the runs have ended, and after a signal


@contextmanager
def uploading(jobs: list[Job], signals: list[int]) -> Iterator[None]:
    """`signals` are those heard by the time that the runs end."""
    runs = [(job.folder, job.config.wandb) for job in jobs if job.config.wandb.mode != "disabled"]
    if not runs:
        yield
        return
    seconds = max(2, jobs[0].crowd / 3)
    context = multiprocessing.get_context("spawn")
    heard, told = context.Pipe(duplex=False)  # which also closes if this process is killed
    process = context.Process(
        target=call, args=("worldsweep.sweep.tracking.following:follow", runs, heard, seconds)
    )
    with deaf_to_signals():
        process.start()
    try:
        yield
    finally:
        told.close()
        try:
            process.join(HURRY if signals else PATIENCE)
        finally:
            with suppress(psutil.NoSuchProcess):
                if process.is_alive():
                    kill_family(psutil.Process(process.pid))
        if process.exitcode != 0:
            print(
                "W&B has not got everything. The files have: worldsweep sync sends the rest.", file=sys.stderr
            )
