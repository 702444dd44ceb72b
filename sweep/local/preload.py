"""Imported by the fork server alone."""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys

from worldsweep.store.fingerprint import fingerprint
from worldsweep.store.sources import load_pinned
from worldsweep.sweep.local.processes import MODULES_VARIABLE

# The server reports its workers' ends, so it must outlive a signal sent to the whole process group.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

gc.disable()
load_pinned()
FAST_PATHS = importlib.import_module("worldsweep.runner.acceleration").FAST_PATHS
sys.path[:], parts, fast = json.loads(os.environ[MODULES_VARIABLE])
modules = [*parts, *(FAST_PATHS[name] for name in parts if fast and name in FAST_PATHS)]
waiting = ["worldsweep.runner.worker", "worldsweep.sweep.planning.preflight", *modules]
for name in waiting:
    with contextlib.suppress(Exception):  # the preflight imports it again, and reports what went wrong
        waiting += getattr(importlib.import_module(name), "IMPORTED_LATE", [])
if "numba" in sys.modules:  # which each run would otherwise do for itself, in about a second
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
with contextlib.suppress(Exception):
    fingerprint(modules)
gc.freeze()
gc.enable()
