"""Telling the caller how a sweep is getting on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from worldsweep.store.folder import RunFolder
from worldsweep.sweep.local.pool import Pool
from worldsweep.sweep.state.study_state import StudyState, survey

LONGEST_POLL = 30  # seconds: the scheduler serves everyone


class Listener:
    """This one ignores all that it is told."""

    def say(self, text: str) -> None:
        return

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[float, str], None]]:
        """Gives a function that is told how much of `total` is done, and what is going on."""
        yield lambda done, doing: None


def watch_pool(pool: Pool, listener: Listener) -> None:
    total, ended = len(pool.waiting), 0

    def on_end(folder: RunFolder) -> None:
        nonlocal ended
        ended += 1
        status = folder.read_status()
        state = "left alone: another process is running it" if folder in pool.busy else status.state
        listener.say(f"[{ended}/{total}] {folder.name}: {state} ({status.seconds:.0f} s)")

    def on_tick(running: list[RunFolder]) -> None:
        doing = "saving, then stopping" if pool.signals else f"{len(running)} running"
        show(
            ended + sum(folder.read_status().progress for folder in running),
            f"{ended}/{total} ended, {doing}",
        )

    with listener.progress(total) as show:
        pool.run(on_end, on_tick)


def wait_for_jobs(folders: list[RunFolder], listener: Listener) -> None:
    """A job that is leaving its node may be on its way back into the queue, so that is waited for too."""
    started = time.monotonic()
    listener.say("Waiting. Ctrl-C leaves the jobs in the queue.")
    with listener.progress(len(folders)) as show:
        while True:
            queued = {
                job for study in {folder.study for folder in folders} for job in StudyState(study).queue
            }
            left = [each for each in survey(folders)[0] if each.live or each.job in queued]
            ended, running = len(folders) - len(left), sum(each.state == "running" for each in left)
            show(
                ended + sum(each.status.progress for each in left),
                f"{ended}/{len(folders)} ended, {running} running",
            )
            if not left:
                return
            time.sleep(min(LONGEST_POLL, 1 + (time.monotonic() - started) / 30))
