"""A sweep's messages and progress in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from worldsweep.sweep.watching import Listener

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class Terminal(Listener):
    def say(self, text: str) -> None:
        console.print(text)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[float, str], None]]:
        columns: list[Any] = ["{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
        columns += ["elapsed,", TimeRemainingColumn(), "left"]
        with Progress(*columns, console=console, speed_estimate_period=600) as bar:
            task = bar.add_task("starting", total=total)
            yield lambda done, doing: bar.update(task, completed=done, description=doing)
