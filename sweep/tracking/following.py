"""Keeping W&B up with runs as they go."""

import math
import signal
import sys
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

import wandb

from worldsweep.store.config import WandbConfig
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.tracking.runs import Copy, id_of, is_refusal, tracking

RETRY_SECONDS = 60.0


class Follower:
    """Offline, W&B cannot resume a run, so its record is written once, when the run has finished."""

    def __init__(self, folder: RunFolder, settings: WandbConfig) -> None:
        self.folder, self.settings = folder, settings
        self.stack = ExitStack()
        self.copy: Copy | None = None
        self.retry_at = 0.0

    def look(self, last: bool) -> bool:
        """Whether there is nothing more to do."""
        status = self.folder.read_status()
        ended = last or status.state not in ("queued", "running")
        live = self.settings.mode == "online" and not self.folder.trained
        if status.state == "queued" or not status.provenance or not (live or status.finished):
            return last
        target = self.folder.trained or self.folder
        if self.copy and self.copy.run.id != id_of(target, target.read_status()):
            self.close()
        self.copy = self.copy or self.stack.enter_context(tracking(target, self.settings))
        served = self.copy is not None or self.settings.mode == "offline"
        if self.copy:
            self.copy.catch_up()
        if ended or not self.copy:
            self.close()
        return ended and served and (last or status.finished or status.state == "failed")

    def close(self) -> None:
        self.copy = None
        self.stack.close()


def follow(runs: list[tuple[RunFolder, WandbConfig]], sweep: Connection, seconds: float) -> None:
    """Looks at the files every `seconds` until `sweep` is closed. Exits with 1 if W&B lacks anything."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    followers = [Follower(*run) for run in runs]
    said, last = set(), False
    while followers and not last:
        last = sweep.poll(seconds)
        for follower in [
            each for each in followers if each.retry_at < (math.inf if last else time.monotonic())
        ]:
            try:
                if follower.look(last):
                    followers.remove(follower)
            except Exception as error:  # whatever W&B raises, the runs go on
                with suppress(Exception):
                    follower.close()
                if (cause := str(error).strip().partition("\n")[0]) not in said:
                    said.add(cause)
                    print(f"W&B: {cause} Training goes on.", file=sys.stderr)
                follower.retry_at = math.inf if is_refusal(error) else time.monotonic() + RETRY_SECONDS
                followers.sort(key=lambda each: each.retry_at)  # so that it holds up no other
    wandb.teardown()
    sys.exit(bool(followers))
