"""Running a sweep from Python."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from worldsweep.analysis import Results, read
from worldsweep.store.errors import UserError
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.state.study_state import survey


class Run(NamedTuple):
    path: Path
    condition: str
    seed: int
    state: str  # done, diverged, failed or interrupted
    score: float | None  # on the test episodes of its first task, if it is done
    error: str | None


class Runs(list[Run]):
    """In the order of the grid."""

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self, columns=Run._fields)

    def results(self) -> Results:
        """For `summarise`, `compare` and `write_report` of `worldsweep.analysis`."""
        return read([run.path for run in self])


def sweep(*settings: str, config_dir: str | Path | None = None, say: Callable[[str], None] = print) -> Runs:
    """Runs what `worldsweep -m` would with these settings, waits for it, and gives every run.

    A run that fails is among them, with its error. Settings that cannot work raise UserError before any run
    starts. A KeyboardInterrupt has the runs save and stop, and is then raised again. `say` gets each message.
    """
    if not all(isinstance(each, str) for each in settings):
        raise UserError(
            'each setting is a string of its own, as in sweep("augment=none,mirror", "seed=range(3)")'
        )
    # In a process of its own, so that it sees modules as they are now and not as a notebook once
    # imported them, and so that its workers do not run the caller's script again.
    heard, told = os.pipe()
    task = {
        "settings": settings,
        "config_dir": config_dir and str(config_dir),
        "path": sys.path,
        "pipe": told,
    }
    command = [sys.executable, "-P", "-m", "worldsweep.sweep.serve"]
    with (
        os.fdopen(heard) as lines,
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[told]) as process,
    ):
        os.close(told)
        assert process.stdin
        try:
            process.stdin.write(json.dumps(task).encode())
            process.stdin.close()
            for line in lines:
                match json.loads(line):
                    case ["say", text]:
                        say(text)
                    case ["error", text]:
                        raise UserError(text)
                    case ["runs", paths]:
                        return _runs([RunFolder(Path(each)) for each in paths])
        except BaseException:
            process.terminate()
            process.wait()
            raise
    raise UserError(f"the sweep's process ended with code {process.returncode}. Call sweep again to go on")


def _runs(folders: list[RunFolder]) -> Runs:
    return Runs(
        Run(
            each.folder.path,
            each.folder.path.parent.name,
            each.folder.read_config()["seed"],
            each.state,
            each.status.score if each.state == "done" else None,
            each.cause,
        )
        for each in survey([*dict.fromkeys(folders)])[0]
    )
