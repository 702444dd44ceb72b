"""Asking SLURM about jobs. submitit asks only sacct, which some sites lack, and only every ten minutes."""

import getpass
import re
import subprocess
from collections.abc import Collection
from typing import NamedTuple

from worldsweep.store.errors import UserError

PATIENCE = 60  # seconds for a command
USUAL_MAX_ARRAY = 1001


class NoAnswer(UserError):
    """Then the jobs' states are unknown, which is not the same as dead."""


class Entry(NamedTuple):
    state: str
    reason: str

    @property
    def has_future(self) -> bool:
        return self.state != "COMPLETING"


def ask(*command: str) -> list[str]:
    """The lines that a SLURM command prints."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE)
    except FileNotFoundError:
        raise NoAnswer(f"there is no {command[0]} here: SLURM is used from a cluster's login node") from None
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} gave no answer in {PATIENCE} s") from None
    if done.returncode:
        raise NoAnswer(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.splitlines()


def _queue(*selection: str) -> dict[str, Entry]:
    lines = ask("squeue", "--all", "--array", "--noheader", "--format=%i|%T|%r", *selection)
    return {job: Entry(state, reason) for job, state, reason in (line.split("|", 2) for line in lines)}


def queue(names: Collection[str]) -> dict[str, Entry]:
    """The jobs with these names that have not ended, by id."""
    return _queue(f"--name={','.join(names)}") if names else {}


def own_jobs() -> int:
    return len(_queue(f"--user={getpass.getuser()}"))


def endings(jobs: Collection[str]) -> dict[str, str]:
    """How jobs ended, as far as the site keeps accounts."""
    arrays = ",".join({job.partition("_")[0] for job in jobs})
    try:
        lines = ask("sacct", "-XnP", "--array", "--format=JobID,State", f"--jobs={arrays}") if jobs else []
    except NoAnswer:
        return {}
    return {job: state.partition(" ")[0] for job, _, state in (line.partition("|") for line in lines)}


def max_array() -> int:
    config = "\n".join(ask("scontrol", "show", "config"))
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config, re.MULTILINE)
    return max(1, min(map(int, limits), default=USUAL_MAX_ARRAY))  # 0 forbids arrays
