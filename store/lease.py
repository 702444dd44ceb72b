"""The right to write in a folder. It needs no file locks, which may not hold between a cluster's nodes.

Attempts are numbered, and the highest holds the lease. Whatever an attempt writes starts in its staging
folder, and is renamed from there. The next attempt takes that folder away, so a process that was given up for
dead can write nothing more, wherever it had stopped.
"""

import os
import platform
import shutil
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil
from pydantic import BaseModel

ATTEMPTS, OWNER, STAGING = ".attempts", "owner.json", "desk"
JOB_VARIABLE = "WORLDSWEEP_JOB"  # set only inside the SLURM jobs that worldsweep submits
SECONDS = 120.0

RunningJobs = Collection[str] | None
"""None is not knowing."""


class Superseded(Exception):
    """Another attempt has the folder now."""


class Owner(BaseModel, frozen=True):
    host: str
    pid: int
    born: float
    job: str | None
    restarts: int
    seconds: float  # without a heartbeat, after which it is given up
    folder: str | None = None  # that it took

    @classmethod
    def me(cls, seconds: float, folder: Path | None = None) -> "Owner":
        return cls(
            folder=str(folder.resolve()) if folder else None,
            host=platform.node(),
            pid=os.getpid(),
            born=psutil.Process().create_time(),
            job=os.environ.get(JOB_VARIABLE),
            restarts=int(os.environ.get("SLURM_RESTART_COUNT", 0)),
            seconds=seconds,
        )

    def process(self) -> psutil.Process | None:
        """If it lives on this machine."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            same = self.host == platform.node() and abs(process.create_time() - self.born) < 2
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        return None

    def is_known_dead(self, running: RunningJobs) -> bool:
        if self.host == platform.node():
            return self.process() is None
        if self.job and self.job == os.environ.get(JOB_VARIABLE):
            return self.restarts < Owner.me(0).restarts
        return self.job is not None and running is not None and self.job not in running


def _latest(folder: Path) -> int:
    try:
        return max((int(name) for name in os.listdir(folder / ATTEMPTS) if name.isdigit()), default=0)  # noqa: PTH208
    except FileNotFoundError:
        return 0


def is_copy(folder: Path, original: str | None) -> bool:
    """A folder that was renamed, or that another machine sees under another path, is none."""
    try:
        return original is not None and not folder.samefile(original)
    except OSError:
        return False


def _owner(attempt: Path) -> tuple[Owner, float] | None:
    """With the seconds since its last heartbeat."""
    try:
        (attempt / STAGING).stat()
        with (attempt / OWNER).open("rb") as file:  # opening makes NFS look again
            owner, beat = Owner.model_validate_json(file.read()), os.fstat(file.fileno()).st_mtime
    except (FileNotFoundError, ValueError):  # given back, or cut short by a crash
        return None
    return None if is_copy(attempt.parents[1], owner.folder) else (owner, time.time() - beat)


def _holder(attempt: Path, running: RunningJobs) -> Owner | None:
    if not (found := _owner(attempt)):
        return None
    owner, silence = found
    return None if owner.is_known_dead(running) or silence > owner.seconds else owner


def holder(folder: Path, running: RunningJobs = None) -> Owner | None:
    """Who has `folder` now. This writes nothing."""
    return _holder(folder / ATTEMPTS / str(_latest(folder)), running)


def local_process(folder: Path) -> psutil.Process | None:
    """The process on this machine that took `folder` last and still lives, with a heartbeat or without."""
    found = _owner(folder / ATTEMPTS / str(_latest(folder)))
    return found[0].process() if found else None


class Lease:
    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        self.staging_dir = folder / ATTEMPTS / str(number) / STAGING

    @classmethod
    def take(cls, folder: Path, seconds: float = SECONDS) -> "Lease | None":
        """None if another process has it."""
        attempts, latest = folder / ATTEMPTS, _latest(folder)
        if _holder(attempts / str(latest), None):
            return None
        draft, lease = attempts / uuid.uuid4().hex, cls(folder, latest + 1)
        try:
            (draft / STAGING).mkdir(parents=True)
            (draft / OWNER).write_text(Owner.me(seconds, folder).model_dump_json())
            draft.rename(lease.staging_dir.parent)  # which fails if another process got that number first
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if _latest(folder) > latest:
                return None
            raise
        for number in range(1, lease.number):
            cls(folder, number).release()
        return lease

    def release(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.staging_dir.rename(self.staging_dir.with_name("cleared")), ignore_errors=True)

    def check(self) -> None:
        if not self.staging_dir.exists():
            raise Superseded(f"another process has taken over {self.folder}")

    def write(self, path: Path, content: bytes | memoryview) -> None:
        """The file keeps its old content until the new is whole and on disk."""
        draft = self.staging_dir / path.name
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)  # only now, since BeeGFS moves no open file to another folder
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            self.check()
            raise OSError(error.errno, error.strerror, str(path)) from None

    def start_file(self, path: Path, content: bytes | memoryview) -> BinaryIO:
        """Like `write`, and opens the file to add to. An earlier attempt's handle no longer leads to it."""
        self.write(path, content)
        file = path.open("ab")
        if not self.staging_dir.exists():  # so it may already be the next attempt's file
            file.close()
            self.check()
        return file

    def remove(self, path: Path) -> None:
        try:
            path.rename(self.staging_dir / path.name).unlink()
        except FileNotFoundError:
            self.check()


@contextmanager
def leased(folder: Path, patience: float = 0, seconds: float = SECONDS) -> Iterator[Lease | None]:
    """Hold the lease, with a heartbeat. Gives None if another process still has it after `patience`."""
    deadline = time.monotonic() + patience
    while not (lease := Lease.take(folder, seconds)) and time.monotonic() < deadline:
        time.sleep(0.1)
    if not lease:
        yield None
        return
    # Through the staging folder, so that the heartbeat of an attempt that was taken over fails.
    over, owner = threading.Event(), lease.staging_dir / ".." / OWNER

    def beat() -> None:
        while not over.wait(seconds / 4):
            with suppress(OSError):  # the next write reports it
                os.utime(owner)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield lease
    finally:
        over.set()
        lease.release()
