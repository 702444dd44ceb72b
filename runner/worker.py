"""One attempt at a run, in a process of its own: it owns the folder and keeps its status true."""

import errno
import logging
import multiprocessing
import os
import signal
import sys
import time
import uuid

import torch

from worldsweep.agents.base import Unsuited
from worldsweep.envs.base import Diverged
from worldsweep.runner import hardware
from worldsweep.runner.job import BUSY, CROWDED, GRACE, Job
from worldsweep.runner.loop import Interrupted, Run
from worldsweep.runner.provenance import describe_attempt, peak_memory_mb
from worldsweep.runner.secrecy import redacted, secrets_of, send_output_to
from worldsweep.runner.usage import Usage
from worldsweep.store.errors import UserError, near
from worldsweep.store.fingerprint import Fingerprint, file_digest
from worldsweep.store.folder import Status, StoredRun, source_of
from worldsweep.store.lease import JOB_VARIABLE, Lease, Superseded, leased

log = logging.getLogger(__name__)

LOCAL_PATIENCE = 2.0  # seconds: another sweep may hold the lease for a moment, to queue the run
MOST_WARNINGS = 20
CLOCK_SKEW = 10  # seconds, which a slow write could take too
BALLAST = 1 << 16  # bytes given back when the disk is full, so that the status can say so


def work(job: Job, gpu: int | None) -> None:
    """The whole life of a worker process."""
    cluster = job.config.cluster
    # A job's predecessor may still be saving on another node, or may have died there unseen.
    patience = LOCAL_PATIENCE + (cluster.lease_seconds if cluster.name == "slurm" else 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not job.folder.study.exists():  # it has been moved, and must not be made again here
        sys.exit(BUSY)
    try:
        with leased(job.folder.path, patience, cluster.lease_seconds) as lease:
            if not lease:
                sys.exit(BUSY)
            (attempt := Attempt(job, lease)).make(gpu)
        if attempt.crowded:
            sys.exit(CROWDED)
    except Superseded:
        sys.exit(BUSY)
    except (OSError, UserError) as error:
        sys.exit(f"error: {job.folder.name}: {_cause(error)}")
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(GRACE))  # a thread that a simulator left behind would keep this process for ever


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        where = error.filename or "its folder"
        return (
            f"{error.strerror}: cannot write {where}. Make room, and the run goes on from its last checkpoint"
        )
    return str(error) if isinstance(error, UserError | Unsuited) else f"{type(error).__name__}: {error}"


class Warnings(logging.Handler):
    """Keeps each of worldsweep's own warnings once, in the run's status."""

    def __init__(self, attempt: "Attempt") -> None:
        super().__init__(logging.WARNING)
        self.attempt = attempt

    def emit(self, record: logging.LogRecord) -> None:
        kept, text = self.attempt.status.warnings, redacted(record.getMessage(), self.attempt.secrets)
        if record.levelno == logging.WARNING and text not in kept and len(kept) < MOST_WARNINGS:
            kept.append(text)


class Attempt:
    def __init__(self, job: Job, lease: Lease) -> None:
        self.job, self.lease, self.status = job, lease, job.folder.read_status()
        self.run: Run | None = None
        self.code = job.code
        self.secrets, self.usage = secrets_of(job.config), Usage(job.config, job.folder.study)
        self.stop_asked = self.crowded = False
        self.reported_at = self.looked_at = 0.0

    def ask_to_stop(self, *_: object) -> None:
        self.stop_asked = True

    def make(self, gpu: int | None) -> None:
        if self.status.finished:
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.ask_to_stop)
        path, ballast = self.job.folder.log, self.lease.staging_dir / "ballast"
        with self.lease.start_file(path, path.read_bytes() if path.exists() else b"") as file:
            finish_log = send_output_to(file, self.secrets)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
        logging.getLogger("worldsweep").addHandler(Warnings(self))
        try:
            ballast.write_bytes(os.urandom(BALLAST))
            self.run = self._start(gpu)
            self.run.execute(self._pause)
            self.status.state, self.status.progress = "done", 1.0
        except Interrupted:
            self.status.state = "interrupted"
        except Diverged as error:
            self.status.state, self.status.error = "diverged", str(error)
        except Exception as error:
            self.lease.check()
            ballast.unlink(missing_ok=True)
            log.exception("The run failed")
            self.status.state, self.status.error = "failed", redacted(_cause(error), self.secrets)
            if hardware.is_crowded(error):
                self.crowded, self.status.error = True, hardware.memory_advice(self.job.config, error)
        log.info("Ended as %s. %s", self.status.state, self.status.error or "")
        self._report()
        sys.stdout.flush()
        finish_log()

    def _start(self, gpu: int | None) -> Run:
        job, config, folder = self.job, self.job.config, self.job.folder
        if folder.has_checkpoint():
            # The sweep checked this too, but another may have used the folder while this run waited.
            status = Status() if config.code == "accept" else self.status
            if StoredRun(folder, folder.read_config(), status).changes(config, job.code):
                raise UserError("another sweep began this run meanwhile, with other code or settings")
        else:
            # Once rows count as final, starting again makes another run.
            name = not self.status.saved_rows and self.status.id
            self.status = Status(provenance=self.status.provenance, id=name or uuid.uuid4().hex[:16])
        status = self.status
        hardware.gpus_for(config)
        compute = hardware.choose(
            config,
            gpu,
            (folder.trained.read_status() if folder.trained else status).precision,
            status.threads,
        )
        precision = "bfloat16" if compute.bfloat16 else "float32"
        status.precision, status.threads = status.precision or precision, compute.threads
        hardware.apply(config, compute)

        if not status.code or job.code.changes_since(status.code[-1]):
            status.code.append(job.code)
        self.code = status.code[-1].joined(job.code)
        if (
            config.init and not folder.has_checkpoint() and not folder.trained
        ):  # which code=redo could replace
            weights = source_of(config).checkpoint
            self.code = self.code.joined(Fingerprint.of({}, {}, {near(weights): file_digest(weights)}))
        processor = (
            torch.backends.cpu.get_cpu_capability() if gpu is None else torch.cuda.get_device_name(gpu)
        )
        here = describe_attempt(
            device=str(compute.device), processor=processor, precision=precision, torch=str(torch.__version__)
        )
        status.provenance.append(job.provenance | here | {"job": os.environ.get(JOB_VARIABLE)})
        status.state, status.error = "running", None
        folder.write_config(self.lease, config)
        self._report()
        if abs(skew := folder.seconds_since_status()) > max(CLOCK_SKEW, config.cluster.lease_seconds / 4):
            log.warning(
                "The clock of %s is %.0f s from the file server's, so live runs could be taken for dead. "
                "Have the clocks set, or raise cluster.lease_seconds to over four times that.",
                here["host"],
                abs(skew),
            )
        log.info("Attempt %d: %s", len(status.provenance), here)
        return Run(config, compute, self.lease, job.checkpoint_seconds)

    def _pause(self, progress: float) -> None:
        self.status.progress = round(progress, 4)
        if (now := time.monotonic()) - self.reported_at >= self.job.status_seconds:
            self._report()
        if now - self.looked_at >= 1:
            self.looked_at, sweep = now, multiprocessing.parent_process()
            if sweep is not None and not sweep.is_alive():
                self.stop_asked = True
        if self.stop_asked:
            raise Interrupted

    def _report(self) -> None:
        if self.run:
            self.status.code[-1] = self.usage.found().joined(self.code)
            self.status.step, self.status.update = self.run.position.values()
            self.status.seconds, self.status.earlier_steps = self.run.seconds, self.run.earlier["step"]
            self.status.score = self.status.score if self.run.score is None else self.run.score
            self.status.saved_rows = self.run.records.rows if self.status.finished else self.run.saved_rows
            self.status.provenance[-1]["peak_memory_mb"] = peak_memory_mb()
        self.job.folder.write_status(self.lease, self.status)
        self.reported_at = time.monotonic()
