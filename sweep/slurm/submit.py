"""Handing runs to SLURM, as job arrays."""

import contextlib
import io
import math
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from worldsweep.runner.job import Job
from worldsweep.runner.secrecy import secrets_of
from worldsweep.store.config import SlurmConfig
from worldsweep.store.errors import UserError
from worldsweep.store.lease import Lease
from worldsweep.sweep.config.own_code import searched
from worldsweep.sweep.slurm.job import SlurmJob
from worldsweep.sweep.slurm.snapshot import take_snapshot
from worldsweep.sweep.state.claims import Sweep
from worldsweep.sweep.state.scheduler import Scheduler

GIGABYTES_A_RUN = 6
MAX_WARNING = 120  # seconds before the time limit at which a job is told to save
FINDS_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
OPTIONS_OF_VARIABLES = {
    "timelimit": "time",
    "mem_per_node": "mem",
    "array_inx": "array",
    "no_requeue": "requeue",
}
UNSAFE = "%:\\\n"  # SLURM expands or drops three of them in a log's path, and PYTHONPATH splits at the colon


def check_site(study: Path) -> None:
    if found := [repr(character) for character in UNSAFE if character in str(study)]:
        raise UserError(f"SLURM jobs cannot use the folder {study}, because of the {found[0]} in it")
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise UserError(
            "cluster=slurm needs sbatch and srun, which are not here. Valid choice here: cluster=local"
        )


def submit(study: Path, runs: list[Job], lock: Lease, shares: int) -> Iterator[dict[str, str]]:
    """Yields each array's jobs, by run. `shares` submissions, this included, divide the room in the queue."""
    cluster = runs[0].config.cluster
    assert isinstance(cluster, SlurmConfig)
    scheduler = Scheduler(
        str(cluster.sbatch.get("clusters") or os.environ.get("SBATCH_CLUSTERS", "")) or None
    )
    batches, width = (
        divide(runs, cluster.runs_per_job, _room(cluster, scheduler, shares)),
        scheduler.max_array(),
    )
    sweep, claims = Sweep.new(study), dict[str, str]()
    try:
        modules = {module for run in runs for module in run.code.modules}
        take_snapshot(sweep.code, modules, secrets_of([run.config for run in runs]))
        sweep.pins.mkdir()
        executor = submitit.SlurmExecutor(sweep.logs, max_num_timeout=cluster.max_requeues)
        options = parameters(cluster, sweep, min(cluster.runs_per_job, len(batches[0])))
        executor.update_parameters(**options, array_parallelism=width)
        for first in range(0, len(batches), width):
            array = batches[first : first + width]
            # submitit prints the reason for a refusal as well as raising it.
            with contextlib.redirect_stderr(io.StringIO()), _clean_environment(options):
                queued = executor.map_array(SlurmJob(sweep, searched), array)
            jobs = {
                run.folder.name: job.job_id for job, batch in zip(queued, array, strict=True) for run in batch
            }
            claims |= jobs
            sweep.claim(lock, claims, scheduler.cluster)
            yield jobs
    except FailedJobError as error:
        so_far = f"\n{len(claims)} run(s) were queued before that, and go on." if claims else ""
        hint = (
            "\nIf the site limits your jobs, set cluster.max_jobs." if "limit" in str(error).lower() else ""
        )
        hint += "\nFor jobs without a GPU, use device=cpu." if cluster.gpus and "gres" in str(error) else ""
        raise UserError(f"SLURM refused the jobs: {error}{so_far}{hint}") from None
    finally:
        if not any(sweep.logs.glob("*_submission.sh")):
            shutil.rmtree(sweep.path)


@contextlib.contextmanager
def _clean_environment(options: dict[str, Any]) -> Iterator[None]:
    """An allocation's variables would reach the new jobs, and SBATCH_ ones override a script's options."""
    given = {
        name for name, value in (options | options["additional_parameters"]).items() if value is not None
    }
    given |= {"array", "output", "error", "open_mode", "signal", "wait"}
    given |= {"mem", "mem_per_cpu", "mem_per_gpu"} if any(name.startswith("mem") for name in given) else set()

    def conflicts(variable: str) -> bool:
        prefix, _, name = variable.lower().partition("_")
        if prefix == "sbatch":
            return OPTIONS_OF_VARIABLES.get(name, name) in given
        return prefix in ("slurm", "slurmd", "srun", "submitit") and not variable.startswith(
            FINDS_THE_CLUSTER
        )

    removed = {name: os.environ.pop(name) for name in [*os.environ] if conflicts(name)}
    try:
        yield
    finally:
        os.environ.update(removed)


def _room(cluster: SlurmConfig, scheduler: Scheduler, shares: int) -> int | None:
    if cluster.max_jobs is None:
        return None
    if (room := (cluster.max_jobs - (taken := scheduler.own_jobs())) // shares) < 1:
        raise UserError(
            f"you have {taken} job(s) in the queue, so cluster.max_jobs={cluster.max_jobs} leaves no room"
        )
    return room


def divide(runs: list[Job], at_once: int, room: int | None) -> list[list[Job]]:
    """The runs of each job. They are dealt out, so that no job gets all of a slow condition."""
    count = min(math.ceil(len(runs) / at_once), room or len(runs))
    return [runs[number::count] for number in range(count)]


def parameters(cluster: SlurmConfig, sweep: Sweep, at_once: int) -> dict[str, Any]:
    """For submitit."""
    others = {name.replace("-", "_"): value for name, value in cluster.sbatch.items() if value is not False}
    cpus = others.get("cpus_per_task") or cluster.cpus or at_once * cluster.threads
    usual_memory = (
        None if any(name.startswith("mem_per") for name in others) else f"{GIGABYTES_A_RUN * at_once}G"
    )
    gpus_named = any(name.startswith("gpus") for name in others)
    return cluster.model_dump(include={"partition", "account", "qos", "constraint"}) | {
        "job_name": sweep.job_name,
        "time": cluster.minutes,
        "signal_delay_s": min(MAX_WARNING, cluster.minutes * 15),
        "gres": f"gpu:{cluster.gpus}" if cluster.gpus and not gpus_named else None,
        "cpus_per_task": cpus,
        "srun_args": [f"--cpus-per-task={cpus}", "--export=ALL"],  # which srun does not always inherit
        "mem": usual_memory
        if cluster.memory is None
        else None
        if cluster.memory == "site"
        else str(cluster.memory),
        "wckey": None,
        "stderr_to_stdout": True,
        "additional_parameters": {"requeue": True} | others,
        "setup": [
            *cluster.setup,
            "export PYTHONSAFEPATH=1",
            f'export PYTHONPATH={shlex.quote(str(sweep.code))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
        ],
    }
