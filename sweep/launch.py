"""A sweep from start to end: check it, run or submit what is left, and say how it went."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from worldsweep.runner.config import RunConfig, SlurmConfig, UserError
from worldsweep.runner.folder import RunFolder
from worldsweep.runner.job import Job
from worldsweep.runner.lease import Lease
from worldsweep.sweep.claims import claimed_here, locked
from worldsweep.sweep.evaluations import Evaluations
from worldsweep.sweep.experiments import Experiment
from worldsweep.sweep.placing import Placing
from worldsweep.sweep.plan import Check, Plan, once_for_all_seeds
from worldsweep.sweep.pool import Pool
from worldsweep.sweep.processes import helper, preload
from worldsweep.sweep.progress import console, near, wait_for_jobs, watch_pool
from worldsweep.sweep.requests import Request
from worldsweep.sweep.survey import find_runs, survey
from worldsweep.sweep.uploader import uploading

Work = TypeVar("Work", Placing, Evaluations)


def launch(
    requests: list[Request],
    experiment: Experiment | None = None,
    wait: bool = False,
    bears_failures: bool = False,
) -> list[RunFolder]:
    """Gives each request's folder, once its run has finished, is queued on SLURM, or is another process's.

    With `wait` all have finished; or failed, if the caller `bears_failures`.
    """
    configs, experiment = [request.config for request in requests], experiment or Experiment()
    later = list(experiment.evaluations.values())
    placing = _carry_out(
        lambda check: Placing(requests, check, experiment),
        configs,
        configs,
        wait or bool(later),
        bears_failures,
    )
    folders = [placing.placed[number] for number in range(len(requests))]
    if done := [folder.path for folder in folders if later and folder.read_status().state == "done"]:
        evaluate(done, later, wait, bears_failures)
    return folders


def score(folder: RunFolder) -> float | None:
    """What a run returns to Hydra."""
    return folder.validation_score() if folder.read_status().finished else None


def evaluate(
    paths: list[Path], requests: list[Request], wait: bool = False, bears_failures: bool = False
) -> None:
    conditions = {run.path.parent: run for run in find_runs(paths) if not run.trained}
    stored = [RunConfig.model_construct(**run.read_config()) for run in conditions.values()]
    _carry_out(
        lambda check: Evaluations(paths, requests, check),
        [each.config for each in requests],
        stored,
        wait,
        bears_failures,
    )


def _carry_out(
    prepare: Callable[[Check], Work],
    asked: list[RunConfig],
    trained: list[RunConfig],
    wait: bool,
    bears_failures: bool,
) -> Work:
    if len({config.cluster.name for config in asked}) > 1:
        raise UserError("a sweep runs either on cluster=local or on cluster=slurm, not on both")
    cluster = asked[0].cluster
    preload(trained)
    with ExitStack() as claims:
        with helper("worldsweep.sweep.preflight") as ask, ExitStack() as stack:
            work, cores = prepare(once_for_all_seeds(lambda config: ask("check", config))), ask("cores")
            if isinstance(cluster, SlurmConfig):
                from worldsweep.sweep.slurm import check_site

                for study in work.studies:
                    check_site(study)
            locks = {study: stack.enter_context(locked(study)) for study in work.studies}
            plan: Plan = work.plan(locks)
            _announce(plan)
            if isinstance(cluster, SlurmConfig):
                _submit(plan, locks)
            else:
                _claim(plan, claims, cluster.lease_seconds)
        pool = Pool([] if isinstance(cluster, SlurmConfig) else plan.jobs, cores)
        if pool.waiting:
            with uploading(plan.jobs, pool.signals):
                watch_pool(pool)
    folders = [*plan.finished, *plan.live, *(job.folder for job in plan.jobs)]
    if moved := [study for study in work.studies if not study.exists()]:
        raise UserError(
            f"{near(moved[0])} was moved while the sweep ran, so its runs have stopped. "
            "Give its new place as root= and study=, and they go on from their checkpoints"
        )
    waits = wait or (isinstance(cluster, SlurmConfig) and cluster.wait)
    if waits and not pool.signals and any(each.live for each in survey(folders)[0]):
        wait_for_jobs(folders)
    _conclude(folders, pool.signals, plan.warnings, bears_failures)
    return work


def _announce(plan: Plan) -> None:
    for notice in [*plan.notices, *plan.warnings]:
        console.print(notice)
    live = f", {len(plan.live)} left alone because they are running or queued" if plan.live else ""
    console.print(f"{len(plan.jobs)} run(s) to do, {len(plan.finished)} already finished{live}.")
    if plan.kept_bytes:
        console.print(plan.disk(plan.jobs[0].folder.study))


def _claim(plan: Plan, claims: ExitStack, seconds: float) -> None:
    for study in {job.folder.study for job in plan.jobs}:
        names = [job.folder.name for job in plan.jobs if job.folder.study == study]
        claims.enter_context(claimed_here(study, names, seconds))
    for job in plan.jobs:
        plan.mark_queued(job)


def _submit(plan: Plan, locks: dict[Path, Lease]) -> None:
    from worldsweep.sweep.slurm import submit  # which a local sweep need not import

    alike: dict[tuple[Path, str], dict[str, Job]] = {}
    for job in plan.jobs:
        alike.setdefault((job.folder.study, job.config.cluster.model_dump_json()), {})[job.folder.name] = job
    for number, ((study, _), runs) in enumerate(alike.items()):
        for jobs in submit(study, list(runs.values()), locks[study], len(alike) - number):
            for name in jobs:
                plan.mark_queued(runs[name])
            array = next(iter(jobs.values())).partition("_")[0]
            console.print(
                f"Queued {len(jobs)} run(s) in {len(set(jobs.values()))} job(s), under the id {array}."
            )


def _conclude(folders: list[RunFolder], signals: list[int], said: list[str], bears_failures: bool) -> None:
    findings = survey(folders)[0]
    counts = Counter(each.state for each in findings)
    console.print(", ".join(f"{count} {state}" for state, count in sorted(counts.items())) + ".")
    for warning in dict.fromkeys(
        text for each in findings for text in each.status.warnings if text not in said
    ):
        console.print(warning)
    for each in findings:
        if each.state in ("diverged", "failed"):
            console.print(
                f"{each.state}: {each.folder.name}: {each.cause}\n  log: {near(each.log or each.folder.log)}"
            )
    for study in sorted({each.folder.study for each in findings if each.live}):
        console.print(f"To follow them: worldsweep status {shlex.quote(near(study))}")
    for study in sorted({each.folder.study for each in findings if each.status.finished}):
        console.print(f"For the tables: worldsweep report {shlex.quote(near(study))}")
    left = {each.state for each in findings if not each.status.finished and not each.live}
    if left == {"failed"} and not signals:
        if bears_failures:
            return
        console.print("Once the cause is put right, the same command tries the failed runs again.")
        sys.exit(1)
    if left:
        console.print("Run the same command again to go on.")
        sys.exit(128 + signals[0] if signals else 1)
