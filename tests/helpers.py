"""Composing configs, and running them in this process or through the command line."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import hydra
import pytest
import torch
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra

from hydra_plugins.worldsweep_launcher import register
from worldsweep.agents.base import Compute
from worldsweep.runner.loop import Run
from worldsweep.runner.parts import Parts
from worldsweep.sweep.requests import Requests

TESTS = Path(__file__).parent
LAUNCH = [sys.executable, str(TESTS.parent / "launch.py")]
TOYS = ["--config-dir", str(TESTS / "conf")]
CPU = torch.device("cpu")


def requests(*commands, search=TESTS / "conf"):
    """The request that each command, a string of overrides, makes."""
    register()
    hydra.version.setbase("1.3")
    found = Requests()
    path = create_config_search_path("pkg://worldsweep.conf")
    path.prepend("tests", f"file://{search}", SearchPathQuery(provider="schema"))
    Hydra.create_main_hydra2("worldsweep", path)
    try:
        for command in commands:
            found.compose(command.split(), partial(hydra.compose, "config", return_hydra_config=True))
    finally:
        GlobalHydra.instance().clear()
    return found.all


def config(command):
    return requests(command)[0].config


def parts(command, device=CPU, bfloat16=False):
    composed = config(command)
    return Parts(composed, Compute(device, composed.fast, bfloat16))


def start(composed, folder, device=CPU):
    folder.mkdir(exist_ok=True)
    return Run(composed, Compute(device, composed.fast), folder, folder / "checkpoint" / "state.pt")


def execute(command, folder, device=CPU):
    run = start(config(command), folder, device)
    run.execute(lambda _: None)
    return run


def metrics(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in row.items() if not key.startswith("time/")} for row in rows]


def numbers(folder):
    """All that a run's interruptions must not change."""
    return metrics(folder), (folder / "episodes.csv").read_text()


def status(folder):
    return json.loads((folder / "status.json").read_text())


def cli(command, *more):
    """Gives the exit code, and all that was printed."""
    done = subprocess.run([*LAUNCH, *command.split(), *more], capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stdout + done.stderr
    return done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def background(command, *more):
    """In a process group of its own, as a shell would start it."""
    arguments = [*LAUNCH, *command.split(), *more]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            if condition():
                return
        time.sleep(0.02)
    pytest.fail("it never happened")
