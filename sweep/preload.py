"""Imported by the fork server alone."""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys

from worldsweep.runner.fingerprint import fingerprint
from worldsweep.runner.sources import load_pinned
from worldsweep.sweep.processes import MODULES_VARIABLE

# The server reports its workers' ends, so it must outlive a signal sent to the whole process group.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

gc.disable()
load_pinned()
COMMON = ["worldsweep.runner.worker", "worldsweep.sweep.preflight"]
sys.path[:], modules = json.loads(os.environ[MODULES_VARIABLE])
for module in COMMON + modules:
    with contextlib.suppress(Exception):  # the preflight imports it again, and reports what went wrong
        importlib.import_module(module)
# What each run would otherwise load for itself, in about a second.
if any(
    module.startswith(("worldsweep.agents.planet", "worldsweep.agents.sets", "worldsweep.envs.lava"))
    for module in modules
):
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
if "worldsweep.envs.lava.batched" in modules:
    importlib.import_module("minigrid")  # which draws the film
with contextlib.suppress(Exception):
    fingerprint(modules)
gc.freeze()
gc.enable()
