"""A sweep from start to end: check it, run what is left, and say how it went."""

import shlex
import sys
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from worldsweep.runner.config import PARTS, UserError
from worldsweep.runner.folder import RunFolder
from worldsweep.sweep.plan import Plan, make_plan
from worldsweep.sweep.pool import Pool
from worldsweep.sweep.processes import CONTEXT, call, end_with_parent, preload
from worldsweep.sweep.requests import Request

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def launch(requests: list[Request]) -> None:
    """Returns only if every run has finished or is being run by another process."""
    plan, cores = _prepare(requests)
    for notice in plan.notices:
        console.print(notice)
    console.print(f"{len(plan.jobs)} run(s) to do, {len(plan.finished)} already finished.")
    pool = Pool(plan.jobs, cores)
    if plan.jobs:
        _watch(pool)
    _conclude(plan.finished + [job.folder for job in plan.jobs], pool)


def _prepare(requests: list[Request]) -> tuple[Plan, int]:
    targets = {str(getattr(request.config, part).get("_target_")) for request in requests for part in PARTS}
    preload(sorted(target.rpartition(".")[0] for target in targets))
    with ProcessPoolExecutor(1, CONTEXT, end_with_parent) as helper:

        def ask(function: str, *arguments: object) -> Any:
            return helper.submit(call, f"worldsweep.sweep.preflight:{function}", *arguments).result()

        try:
            return make_plan(requests, lambda config: ask("check", config)), ask("cores")
        except BrokenExecutor:
            raise UserError("the process that builds the agents died, as when memory runs out") from None


def _watch(pool: Pool) -> None:
    total, ended = len(pool.waiting), 0
    columns: list[Any] = ["{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    bar = Progress(
        *columns, "elapsed,", TimeRemainingColumn(), "left", console=console, speed_estimate_period=600
    )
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


def _conclude(folders: list[RunFolder], pool: Pool) -> None:
    statuses = {folder: folder.read_status() for folder in folders}
    counts = Counter(status.state for status in statuses.values())
    console.print(", ".join(f"{count} {state}" for state, count in sorted(counts.items())) + ".")
    for folder, status in statuses.items():
        if status.state in ("diverged", "failed"):
            console.print(f"{status.state}: {folder.name}: {status.error}\n  log: {_near(folder.log)}")
    for study in sorted({folder.path.parents[1] for folder, status in statuses.items() if status.finished}):
        console.print(f"For the tables: worldsweep report {shlex.quote(_near(study))}")
    if any(not status.finished and folder not in pool.busy for folder, status in statuses.items()):
        console.print("Run the same command again to go on.")
        sys.exit(128 + pool.signals[0] if pool.signals else 1)


def _near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
