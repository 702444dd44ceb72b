"""One attempt at a run, in a process of its own: it owns the folder and keeps its status true."""

import logging
import multiprocessing
import os
import resource
import signal
import sys
import time

import torch

from worldsweep.runner import hardware
from worldsweep.runner.config import UserError, condition_of, differing
from worldsweep.runner.folder import Status
from worldsweep.runner.job import BUSY, Job
from worldsweep.runner.loop import Diverged, Interrupted, Run
from worldsweep.runner.provenance import describe_attempt

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0
LOCK_PATIENCE_SECONDS = 1.0  # another sweep may hold the lock for a moment, only to look


def work(job: Job, gpu: int | None) -> None:
    """The whole life of a worker process."""
    attempt = Attempt(job)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, attempt.ask_to_stop)
    with job.folder.owned(LOCK_PATIENCE_SECONDS) as ours:
        if not ours:
            sys.exit(BUSY)
        attempt.status = job.folder.read_status()
        if attempt.status.finished:
            return
        with job.folder.log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
        attempt.make(gpu)


class Attempt:
    def __init__(self, job: Job) -> None:
        self.job, self.status = job, Status()
        self.run: Run | None = None
        self.stop_asked = False
        self.reported_at = 0.0

    def ask_to_stop(self, *_: object) -> None:
        self.stop_asked = True

    def make(self, gpu: int | None) -> None:
        try:
            self.run = self._start(gpu)
            self.run.execute(self._pause)
            self.status.state, self.status.progress = "done", 1.0
        except Interrupted:
            self.status.state = "interrupted"
        except Diverged as error:
            self.status.state, self.status.error = "diverged", str(error)
        except Exception as error:
            log.exception("The run failed")
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            self.status.state, self.status.error = "failed", cause
        log.info("Ended as %s. %s", self.status.state, self.status.error or "")
        self._report()

    def _start(self, gpu: int | None) -> Run:
        job, config, folder = self.job, self.job.config, self.job.folder
        if folder.checkpoint.exists():
            # The sweep checked this too, but another may have used the folder while this run waited.
            if differing(condition_of(folder.read_config()), condition_of(config.model_dump())) or (
                config.code != "accept" and any(old != job.code for old in self.status.code)
            ):
                raise UserError("another sweep began this run meanwhile, with other code or settings")
        else:
            self.status = Status(provenance=self.status.provenance)
        status = self.status
        compute = hardware.choose(config, gpu, status.precision)
        precision = "bfloat16" if compute.bfloat16 else "float32"
        status.precision, status.threads = (
            status.precision or precision,
            status.threads or config.cluster.threads,
        )
        hardware.apply(compute, status.threads)

        if job.code not in status.code:
            status.code.append(job.code)
        processor = (
            torch.backends.cpu.get_cpu_capability() if gpu is None else torch.cuda.get_device_name(gpu)
        )
        here = describe_attempt(device=str(compute.device), processor=processor, precision=precision)
        status.provenance.append(job.provenance | here)
        status.state, status.error = "running", None
        folder.write_config(config)
        self._report()
        log.info("Attempt %d: %s", len(status.provenance), here)
        return Run(config, compute, folder.path, folder.checkpoint)

    def _pause(self, progress: float) -> None:
        self.status.progress = round(progress, 4)
        if time.monotonic() - self.reported_at >= HEARTBEAT_SECONDS:
            self._report()
            sweep = multiprocessing.parent_process()
            if sweep is not None and not sweep.is_alive():
                self.stop_asked = True
        if self.stop_asked:
            raise Interrupted

    def _report(self) -> None:
        if self.run:
            self.status.step, self.status.update = self.run.position.values()
            self.status.seconds = self.run.seconds
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else KiB
            self.status.provenance[-1]["peak_memory_mb"] = peak >> (20 if sys.platform == "darwin" else 10)
        self.job.folder.write_status(self.status)
        self.reported_at = time.monotonic()
