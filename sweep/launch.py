"""A sweep from start to end: check it, run or submit what is left, and say how it went."""

import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from worldsweep.runner.job import Job
from worldsweep.store.config import RunConfig, SlurmConfig
from worldsweep.store.errors import Unfinished, UserError, near
from worldsweep.store.folder import RunFolder
from worldsweep.store.lease import Lease
from worldsweep.sweep.config.grid import Experiment
from worldsweep.sweep.config.requests import Request
from worldsweep.sweep.local.pool import Pool
from worldsweep.sweep.local.processes import helper, preload
from worldsweep.sweep.planning.evaluations import Evaluations
from worldsweep.sweep.planning.placing import Placing
from worldsweep.sweep.planning.plan import Check, Plan, once_for_all_seeds
from worldsweep.sweep.state.claims import claimed_here, locked
from worldsweep.sweep.state.study_state import find_runs, survey
from worldsweep.sweep.tracking.uploader import uploading
from worldsweep.sweep.watching import Listener, wait_for_jobs, watch_pool

PLAIN = Experiment()
Work = TypeVar("Work", Placing, Evaluations)


@dataclass(frozen=True)
class Launch:
    """Its methods return once each run has finished, is queued on SLURM, or is another process's.

    They raise Unfinished if a run was stopped, or if one failed and the launch does not bear failures.
    """

    listener: Listener
    wait: bool = False  # for SLURM's jobs and other processes' runs
    bears_failures: bool = False

    def train(self, requests: list[Request], experiment: Experiment = PLAIN) -> list[RunFolder]:
        """Gives each request's folder."""
        configs, later = [request.config for request in requests], [*experiment.evaluations.values()]
        placing = replace(self, wait=self.wait or bool(later))._carry_out(
            lambda check: Placing(requests, check, experiment), configs, configs
        )
        folders = [placing.placed[number] for number in range(len(requests))]
        if done := [folder.path for folder in folders if later and folder.read_status().state == "done"]:
            self.evaluate(done, later)
        return folders

    def evaluate(self, paths: list[Path], requests: list[Request]) -> None:
        conditions = {run.path.parent: run for run in find_runs(paths) if not run.trained}
        stored = [RunConfig.model_construct(**run.read_config()) for run in conditions.values()]
        self._carry_out(
            lambda check: Evaluations(paths, requests, check), [each.config for each in requests], stored
        )

    def _carry_out(
        self, prepare: Callable[[Check], Work], asked: list[RunConfig], trained: list[RunConfig]
    ) -> Work:
        if len({config.cluster.name for config in asked}) > 1:
            raise UserError("a sweep runs either on cluster=local or on cluster=slurm, not on both")
        cluster = asked[0].cluster
        preload(trained)
        with ExitStack() as claims:
            with helper("worldsweep.sweep.planning.preflight") as ask, ExitStack() as stack:
                work, cores = prepare(once_for_all_seeds(lambda config: ask("check", config))), ask("cores")
                if isinstance(cluster, SlurmConfig):
                    from worldsweep.sweep.slurm.submit import check_site

                    for study in work.studies:
                        check_site(study)
                locks = {study: stack.enter_context(locked(study)) for study in work.studies}
                plan: Plan = work.plan(locks)
                self._announce(plan)
                if isinstance(cluster, SlurmConfig):
                    self._submit(plan, locks)
                else:
                    _claim(plan, claims, cluster.lease_seconds)
            pool = Pool([] if isinstance(cluster, SlurmConfig) else plan.jobs, cores)
            if pool.waiting:
                with uploading(plan.jobs, pool.signals):
                    watch_pool(pool, self.listener)
        folders = [*plan.finished, *plan.live, *(job.folder for job in plan.jobs)]
        if moved := [study for study in work.studies if not study.exists()]:
            raise UserError(
                f"{near(moved[0])} was moved while the sweep ran, so its runs have stopped. "
                "Give its new place as root= and study=, and they go on from their checkpoints"
            )
        waits = self.wait or (isinstance(cluster, SlurmConfig) and cluster.wait)
        if waits and not pool.signals and any(each.live for each in survey(folders)[0]):
            wait_for_jobs(folders, self.listener)
        self._conclude(folders, pool.signals, plan.warnings)
        return work

    def _announce(self, plan: Plan) -> None:
        for notice in [*plan.notices, *plan.warnings]:
            self.listener.say(notice)
        live = f", {len(plan.live)} left alone because they are running or queued" if plan.live else ""
        self.listener.say(f"{len(plan.jobs)} run(s) to do, {len(plan.finished)} already finished{live}.")
        if plan.kept_bytes:
            self.listener.say(plan.disk(plan.jobs[0].folder.study))

    def _submit(self, plan: Plan, locks: dict[Path, Lease]) -> None:
        from worldsweep.sweep.slurm.submit import submit  # which a local sweep need not import

        alike: dict[tuple[Path, str], dict[str, Job]] = {}
        for job in plan.jobs:
            runs = alike.setdefault((job.folder.study, job.config.cluster.model_dump_json()), {})
            runs[job.folder.name] = replace(job, crowd=len(plan.jobs) + len(plan.live))
        for number, ((study, _), runs) in enumerate(alike.items()):
            for jobs in submit(study, list(runs.values()), locks[study], len(alike) - number):
                for name in jobs:
                    plan.mark_queued(runs[name])
                array = next(iter(jobs.values())).partition("_")[0]
                self.listener.say(
                    f"Queued {len(jobs)} run(s) in {len(set(jobs.values()))} job(s), under the id {array}."
                )

    def _conclude(self, folders: list[RunFolder], signals: list[int], said: list[str]) -> None:
        findings = survey(folders)[0]
        counts = Counter(each.state for each in findings)
        self.listener.say(", ".join(f"{count} {state}" for state, count in sorted(counts.items())) + ".")
        for warning in dict.fromkeys(
            text for each in findings for text in each.status.warnings if text not in said
        ):
            self.listener.say(warning)
        for each in findings:
            if each.state in ("diverged", "failed"):
                log = near(each.log or each.folder.log)
                self.listener.say(f"{each.state}: {each.folder.name}: {each.cause}\n  log: {log}")
        for study in sorted({each.folder.study for each in findings if each.live}):
            self.listener.say(f"To follow them: worldsweep status {shlex.quote(near(study))}")
        for study in sorted({each.folder.study for each in findings if each.status.finished}):
            self.listener.say(f"For the tables: worldsweep report {shlex.quote(near(study))}")
        left = {each.state for each in findings if not each.status.finished and not each.live}
        if left == {"failed"} and not signals:
            if self.bears_failures:
                return
            self.listener.say("Once the cause is put right, the same command tries the failed runs again.")
            raise Unfinished(None)
        if left:
            self.listener.say("Run the same command again to go on.")
            raise Unfinished(signals[0] if signals else None)


def _claim(plan: Plan, claims: ExitStack, seconds: float) -> None:
    for study in {job.folder.study for job in plan.jobs}:
        names = [job.folder.name for job in plan.jobs if job.folder.study == study]
        claims.enter_context(claimed_here(study, names, seconds))
    for job in plan.jobs:
        plan.mark_queued(job)
