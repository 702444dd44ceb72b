"""Composing configs, and running them in this process or through the command line."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from worldsweep.agents.base import Compute
from worldsweep.runner.loop import Run
from worldsweep.runner.parts import Parts
from worldsweep.store.lease import Lease
from worldsweep.sweep.config.composing import composer
from worldsweep.sweep.config.requests import Requests

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"
LAUNCH = [sys.executable, str(TESTS.parent / "launch.py")]
TOYS = ["--config-dir", str(TESTS / "conf")]
CPU = torch.device("cpu")
NEEDS_DMC = pytest.mark.skipif(sys.version_info >= (3, 13), reason="dm_control has no wheels for this Python")


def requests(*commands, search=TESTS / "conf"):
    """The request that each command, a string of overrides, makes."""
    found = Requests()
    with composer(search) as compose:
        for command in commands:
            found.compose(command.split(), compose)
    return found.all


def config(command):
    return requests(command)[0].config


def parts(command, device=CPU, bfloat16=False):
    composed = config(command)
    return Parts(composed, Compute(device, composed.fast, bfloat16, composed.cluster.threads))


def take_over(folder):
    """As if the last attempt, which this process made, had died."""
    shutil.rmtree(folder / ".attempts", ignore_errors=True)
    return Lease.take(folder)


def start(composed, folder, device=CPU):
    compute, seconds = (
        Compute(device, composed.fast, False, composed.cluster.threads),
        composed.checkpoint_every,
    )
    return Run(composed, compute, take_over(folder), 30 if seconds is None else seconds)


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


def states(path="results"):
    """What `worldsweep status` says, by run."""
    return {row["run"]: row for row in json.loads(cli(f"status --json {path}")[1])}


def cli(command, *more):
    """Gives the exit code, and all that was printed."""
    done = subprocess.run([*LAUNCH, *command.split(), *more], capture_output=True, text=True, timeout=300)
    output = done.stdout + done.stderr
    assert "Traceback" not in output, output
    return done.returncode, output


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


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            if condition():
                return
        time.sleep(0.02)
    pytest.fail("it never happened")
