"""Asking SLURM about jobs. submitit asks only sacct, which some sites lack, and only every ten minutes."""

import getpass
import re
import subprocess
from collections.abc import Collection
from typing import NamedTuple

from worldsweep.store.errors import UserError

PATIENCE = 60  # seconds for a command
USUAL_MAX_ARRAY = 1001
FINAL = ("CANCELLED", "COMPLETED", "FAILED", "OUT_OF_MEMORY")  # endings after which no job is requeued


class NoAnswer(UserError):
    """Then the jobs' states are unknown, which is not the same as dead."""


class Entry(NamedTuple):
    state: str
    reason: str
    has_future: bool = True  # false only if it is known to be leaving for good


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


class Scheduler(NamedTuple):
    """Of the cluster that this machine belongs to, or of the one that `sbatch --clusters` named."""

    cluster: str | None = None

    def ask(self, program: str, *arguments: str) -> list[str]:
        lines = ask(program, *[f"--clusters={self.cluster}"] * bool(self.cluster), *arguments)
        return [line for line in lines if line.strip() and not line.startswith("CLUSTER: ")]

    def queue(self, names: Collection[str]) -> dict[str, Entry]:
        """The jobs with these names that have not ended, by id.

        A job is COMPLETING until its epilog ends, even if it is then to be requeued. Only accounts can tell.
        """
        jobs = self._queue(f"--name={','.join(names)}") if names else {}
        endings = self.endings([job for job, entry in jobs.items() if entry.state == "COMPLETING"])
        return {
            job: entry._replace(has_future=entry.state != "COMPLETING" or endings.get(job) not in FINAL)
            for job, entry in jobs.items()
        }

    def own_jobs(self) -> int:
        return len(self._queue(f"--user={getpass.getuser()}"))

    def endings(self, jobs: Collection[str]) -> dict[str, str]:
        """How jobs ended, as far as the site keeps accounts."""
        arrays = ",".join({job.partition("_")[0] for job in jobs})
        try:
            lines = (
                self.ask("sacct", "-XnP", "--array", "--format=JobID,State", f"--jobs={arrays}")
                if jobs
                else []
            )
        except NoAnswer:
            return {}
        return {job: state.partition(" ")[0] for job, _, state in (line.partition("|") for line in lines)}

    def max_array(self) -> int:
        config = "\n".join(self.ask("scontrol", "show", "config"))
        limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config, re.MULTILINE)
        return max(1, min(map(int, limits), default=USUAL_MAX_ARRAY))  # 0 forbids arrays

    def _queue(self, selection: str) -> dict[str, Entry]:
        lines = self.ask("squeue", "--all", "--array", "--noheader", "--format=%i|%T|%r", selection)
        return {job: Entry(state, reason) for job, state, reason in (line.split("|", 2) for line in lines)}
