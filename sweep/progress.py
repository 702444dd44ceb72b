"""Showing a sweep's progress in the terminal."""

import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from worldsweep.runner.folder import RunFolder
from worldsweep.sweep.pool import Pool
from worldsweep.sweep.survey import Survey, survey

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

LONGEST_POLL = 30  # seconds: the scheduler serves everyone


def near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _bar() -> Progress:
    columns: list[Any] = ["{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    return Progress(
        *columns, "elapsed,", TimeRemainingColumn(), "left", console=console, speed_estimate_period=600
    )


def watch_pool(pool: Pool) -> None:
    total, ended, bar = len(pool.waiting), 0, _bar()
    task = bar.add_task("starting", total=total)

    def on_end(folder: RunFolder) -> None:
        nonlocal ended
        ended += 1
        status = folder.read_status()
        state = "left alone: another process is running it" if folder in pool.busy else status.state
        console.print(f"[{ended}/{total}] {folder.name}: {state} ({status.seconds:.0f} s)")

    def on_tick(running: list[RunFolder]) -> None:
        doing = "saving, then stopping" if pool.signals else f"{len(running)} running"
        done = ended + sum(folder.read_status().progress for folder in running)
        bar.update(task, completed=done, description=f"{ended}/{total} ended, {doing}")

    with bar:
        pool.run(on_end, on_tick)


def wait_for_jobs(folders: list[RunFolder]) -> None:
    """A job that is leaving its node may be on its way back into the queue, so that is waited for too."""
    started = time.monotonic()
    console.print("Waiting. Ctrl-C leaves the jobs in the queue.")
    with _bar() as bar:
        task = bar.add_task("queued", total=len(folders))
        while True:
            queued = {job for study in {folder.study for folder in folders} for job in Survey(study).queue}
            findings = survey(folders)[0]
            left = [each for each in findings if each.live or each.job in queued]
            ended, running = len(findings) - len(left), sum(each.state == "running" for each in left)
            done = ended + sum(each.status.progress for each in left)
            bar.update(task, completed=done, description=f"{ended}/{len(findings)} ended, {running} running")
            if not left:
                return
            time.sleep(min(LONGEST_POLL, 1 + (time.monotonic() - started) / 30))
