"""Workers are forked from one server that has already imported torch and worldsweep, so they start at once.

Each imports the user's code for itself, which shows what its run uses.
"""

import atexit
import json
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from worldsweep.store.config import PARTS, RunConfig
from worldsweep.store.errors import UserError
from worldsweep.store.sources import PINS_VARIABLE

CONTEXT = multiprocessing.get_context("forkserver")
MODULES_VARIABLE = "WORLDSWEEP_PRELOAD"

ENVIRONMENT = {
    # Asking whether there is a GPU must not start CUDA, which would not survive a fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # glibc would hand each batch's memory back to the system and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(2000 << 20),
    "MALLOC_ARENA_MAX": "1",  # or else each further thread still would
}


def preload(configs: Iterable[RunConfig]) -> None:
    """Start the server, which imports those of the configs' parts that are ours."""
    configs = [*configs]
    parts = [getattr(config, part) for config in configs for part in PARTS]
    modules = {str(part.get("_target_")).rpartition(".")[0] for part in parts}
    ours = sorted(name for name in modules if name.startswith("worldsweep."))
    os.environ[MODULES_VARIABLE] = json.dumps([sys.path, ours, any(config.fast for config in configs)])
    if PINS_VARIABLE not in os.environ:
        os.environ[PINS_VARIABLE] = pins = tempfile.mkdtemp(prefix="worldsweep-")
        atexit.register(shutil.rmtree, pins, ignore_errors=True)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    CONTEXT.set_forkserver_preload(["worldsweep.sweep.local.preload"])
    with deaf_to_signals():
        multiprocessing.forkserver.ensure_running()


@contextmanager
def deaf_to_signals() -> Iterator[None]:
    """For processes started inside: SLURM's warning of the time limit, and Ctrl-C until they can take it."""
    with ExitStack() as stack:
        for _ in range(2):  # starting the tracker unblocks Ctrl-C
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
            multiprocessing.resource_tracker.ensure_running()
        yield


def kill_family(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def end_with_parent() -> None:
    """For a helper, which would otherwise wait for ever for the work of a sweep that was killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def helper(module: str) -> Iterator[Callable[..., Any]]:
    """Calls the module's functions, by name, in one worker, so that this process does without torch."""
    ours, theirs = CONTEXT.Pipe()
    (process := CONTEXT.Process(target=_serve, args=(module, theirs))).start()
    theirs.close()

    def ask(name: str, *values: Any) -> Any:
        try:
            ours.send((name, values))
            result, error = ours.recv()
        except (EOFError, ConnectionError):
            raise UserError("the process that builds the agents died, as when memory runs out") from None
        if error:
            raise error
        return result

    try:
        yield ask
    finally:
        with suppress(psutil.NoSuchProcess):
            kill_family(psutil.Process(process.pid))  # it may hang in the user's code
        process.join()
        ours.close()


def _serve(module: str, sweep: Connection) -> None:
    end_with_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            name, values = sweep.recv()
            try:
                answer: tuple[Any, Exception | None] = (call(f"{module}:{name}", *values), None)
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = None, error
            sys.stdout.flush()
            sweep.send(answer)


def call(function: str, *arguments: Any) -> Any:
    """A process's target. Going by name keeps torch out of the process that starts it."""
    return pkgutil.resolve_name(function)(*arguments)
