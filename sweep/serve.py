"""The process of a sweep that was started from Python. It is given JSON, and answers in lines of JSON."""

import json
import os
import sys
from contextlib import suppress

from worldsweep.store.errors import Unfinished, UserError
from worldsweep.sweep.config.grid import grid_of
from worldsweep.sweep.launch import Launch
from worldsweep.sweep.watching import Listener


class Pipe(Listener):
    def __init__(self, descriptor: int) -> None:
        self.file = os.fdopen(descriptor, "w", buffering=1)

    def say(self, text: str) -> None:
        self.send("say", text)

    def send(self, kind: str, content: object) -> None:
        self.file.write(json.dumps([kind, content]) + "\n")


def main() -> None:
    task = json.load(sys.stdin)
    sys.path[:], pipe = task["path"], Pipe(task["pipe"])
    try:
        with grid_of(task["settings"], task["config_dir"]) as grid:
            folders = Launch(pipe, wait=True, bears_failures=True).train(*grid.compose(grid.lines()))
        pipe.send("runs", [str(folder.path) for folder in folders])
    except Unfinished:
        pipe.send("error", "the sweep was stopped before its end. Call sweep again to go on")
    except (UserError, OSError) as error:
        pipe.send("error", str(error))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        main()
