"""Workers are forked from one server that has already imported torch and the run's code.

They start at once, and editing a file while a sweep runs changes none of its runs.
"""

import multiprocessing
import os
import pkgutil
import threading
from collections.abc import Iterable
from typing import Any

CONTEXT = multiprocessing.get_context("forkserver")
MODULES_VARIABLE = "WORLDSWEEP_PRELOAD"

ENVIRONMENT = {
    # Asking whether there is a GPU must not start CUDA, which would not survive a fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # glibc would hand each batch's memory back to the system and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def preload(modules: Iterable[str]) -> None:
    """Name what the server imports. It starts with the first process."""
    os.environ[MODULES_VARIABLE] = " ".join(modules)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    CONTEXT.set_forkserver_preload(["worldsweep.sweep.preload"])


def end_with_parent() -> None:
    """For a helper, which would otherwise wait for ever for the work of a sweep that was killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def call(function: str, *arguments: Any) -> Any:
    """A process's target. Going by name keeps torch out of the process that starts it."""
    return pkgutil.resolve_name(function)(*arguments)
