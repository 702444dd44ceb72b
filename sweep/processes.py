"""Workers are forked from one server that has already imported torch and the run's code.

They start at once, and editing a file while a sweep runs changes none of its runs.
"""

import json
import multiprocessing.forkserver
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from worldsweep.runner.config import PARTS, RunConfig, UserError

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
    """Start the server, which imports the parts of these configs."""
    parts = [getattr(config, part) for config in configs for part in PARTS]
    modules = {str(part.get("_target_")).rpartition(".")[0] for part in parts}
    modules |= {str(part.get("id")).rpartition(":")[0] for part in parts}  # of a Gymnasium environment
    os.environ[MODULES_VARIABLE] = json.dumps([sys.path, sorted(modules - {""})])
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    CONTEXT.set_forkserver_preload(["worldsweep.sweep.preload"])
    with deaf_to_warnings():
        multiprocessing.forkserver.ensure_running()


@contextmanager
def deaf_to_warnings() -> Iterator[None]:
    """For processes started inside, which SLURM's warning of the time limit would reach and kill."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
    with ProcessPoolExecutor(1, CONTEXT, end_with_parent) as worker:
        try:
            yield lambda name, *values: worker.submit(call, f"{module}:{name}", *values).result()
        except BrokenExecutor:
            raise UserError("the process that builds the agents died, as when memory runs out") from None


def call(function: str, *arguments: Any) -> Any:
    """A process's target. Going by name keeps torch out of the process that starts it."""
    return pkgutil.resolve_name(function)(*arguments)
