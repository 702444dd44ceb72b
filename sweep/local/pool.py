"""Running jobs on this machine's cores or GPUs, one process each."""

import multiprocessing.connection
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

import psutil

from worldsweep.runner.job import BUSY, CROWDED, GRACE, Job
from worldsweep.store.config import LocalConfig
from worldsweep.store.folder import RunFolder, State
from worldsweep.store.lease import leased
from worldsweep.sweep.local.processes import CONTEXT, call, kill_family

POLL_SECONDS = 0.5
RUNS_PER_GPU = 8  # at most, by default. These networks are too small for one run to keep a GPU busy


@dataclass
class Worker:
    job: Job
    gpu: int | None
    process: BaseProcess
    sharing: int = 1  # the most runs that its GPU has had at once


def has_room(job: Job, running: list[Job], cores: int, per_gpu: int | None = None) -> bool:
    """`per_gpu` is how many runs have been found to fit in a GPU's memory."""
    cluster = job.config.cluster
    workers = cluster.workers if isinstance(cluster, LocalConfig) else None
    per_gpu = per_gpu or (
        RUNS_PER_GPU if job.gpus and isinstance(cluster, LocalConfig) and not workers else None
    )
    if per_gpu and len(running) >= per_gpu * max(1, job.gpus):
        return False
    if workers:
        return len(running) < workers
    threads = sum(other.config.cluster.threads for other in [job, *running])
    return len(running) < max(1, job.gpus) or threads <= cores


def least_used_gpu(gpus: int, in_use: list[int | None]) -> int | None:
    return min(range(gpus), key=in_use.count, default=None)


class Pool:
    """The first SIGINT or SIGTERM has every run save and stop. A second Ctrl-C kills them.

    So does the end of their grace time, since a run that hangs never hears.
    """

    def __init__(self, jobs: list[Job], cores: int) -> None:
        self.waiting, self.cores = deque(jobs), cores
        self.workers: list[Worker] = []
        self.busy: list[RunFolder] = []  # left alone, because another process has them
        self.per_gpu: int | None = None
        self.signals: list[int] = []
        self.told_at: float | None = None

    def hear(self, number: int, _: object) -> None:
        self.signals.append(number)

    def run(self, on_end: Callable[[RunFolder], None], on_tick: Callable[[list[RunFolder]], None]) -> None:
        handlers = {number: signal.signal(number, self.hear) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            while self.workers or (self.waiting and not self.signals):
                self._stop_workers() if self.signals else self._start_workers()
                multiprocessing.connection.wait([w.process.sentinel for w in self.workers], POLL_SECONDS)
                for worker in [worker for worker in self.workers if worker.process.exitcode is not None]:
                    self.workers.remove(worker)
                    if worker.process.exitcode == CROWDED and worker.sharing > 1:
                        self._make_room(worker)
                    else:
                        self._settle(worker)
                        on_end(worker.job.folder)
                on_tick([worker.job.folder for worker in self.workers])
        finally:
            for worker in self.workers:
                worker.process.terminate()
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _start_workers(self) -> None:
        while self.waiting and has_room(
            self.waiting[0], [w.job for w in self.workers], self.cores, self.per_gpu
        ):
            if not (job := self.waiting.popleft()).folder.study.exists():  # it has been moved
                continue
            gpu = least_used_gpu(job.gpus, [worker.gpu for worker in self.workers])
            process = CONTEXT.Process(target=call, args=("worldsweep.runner.worker:work", job, gpu))
            process.start()
            self.workers.append(Worker(job, gpu, process))
            for worker in (sharing := [each for each in self.workers if each.gpu == gpu]):
                worker.sharing = max(worker.sharing, len(sharing))

    def _stop_workers(self) -> None:
        # On every tick, since a worker that has only just started is not listening yet.
        self.told_at = self.told_at or time.monotonic()
        for worker in self.workers:
            grace = min(GRACE, worker.job.config.cluster.lease_seconds)
            if self.signals.count(signal.SIGINT) > 1 or time.monotonic() - self.told_at > grace:
                with suppress(psutil.NoSuchProcess):
                    kill_family(psutil.Process(worker.process.pid))
            else:
                worker.process.terminate()

    def _make_room(self, worker: Worker) -> None:
        """It goes on from its last checkpoint, with half as many runs on a GPU."""
        self.per_gpu = min(worker.sharing // 2, self.per_gpu or worker.sharing)
        worker.process.close()
        settle(worker.job.folder, "queued", was=("failed",))
        self.waiting.appendleft(worker.job)

    def _settle(self, worker: Worker) -> None:
        """A worker that died could not say so itself."""
        folder, code = worker.job.folder, worker.process.exitcode or 0
        worker.process.close()
        if code == BUSY:
            self.busy.append(folder)
        elif code and (self.signals or code == -signal.SIGTERM):
            settle(folder, "interrupted")
        elif code < 0:
            hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
            settle(folder, "failed", f"its process was ended by {signal.Signals(-code).name}{hint}")
        elif not self.signals:
            settle(folder, "failed", f"its process exited with code {code} before the end")


def settle(
    folder: RunFolder, state: State, error: str | None = None, was: tuple[State, ...] = ("queued", "running")
) -> None:
    """End a run that has not said how it ended, and that no process has. `status` can tell without this."""
    if not folder.study.exists() or folder.read_status().state not in was:
        return
    with suppress(OSError), leased(folder.path) as lease:
        if lease and (status := folder.read_status()).state in was:
            folder.write_status(lease, status.model_copy(update={"state": state, "error": error}))
