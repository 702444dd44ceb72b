"""From requests to jobs. Whatever is refused is refused before a run's folder is touched."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from worldsweep.runner.config import RunConfig, UserError, condition_of, differing, flatten
from worldsweep.runner.fingerprint import Fingerprint
from worldsweep.runner.folder import RunFolder
from worldsweep.runner.job import Job
from worldsweep.runner.provenance import describe_sweep
from worldsweep.sweep.conditions import Conditions
from worldsweep.sweep.requests import Request
from worldsweep.sweep.study import StoredRun, set_aside, stored_runs, with_stored_settings

Check = Callable[[RunConfig], tuple[RunConfig, Fingerprint, int]]


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)  # still to do
    finished: list[RunFolder] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def make_plan(requests: list[Request], check: Check) -> Plan:
    """`check` is the preflight."""
    planner = _Planner(check)
    studies: dict[Path, list[Request]] = {}
    for request in requests:
        config = planner.checked(request.config)[0]
        study = Path(config.root).expanduser().resolve() / config.study
        studies.setdefault(study, []).append(replace(request, config=config))
    with ExitStack() as locks:
        for study in sorted(studies):
            study.mkdir(parents=True, exist_ok=True)
            locks.enter_context(FileLock(study / ".lock"))
            planner.place(study, studies[study])
        return planner.commit()


class _Planner:
    def __init__(self, check: Check) -> None:
        self.check = check
        self.checks: dict[str, tuple[RunConfig, Fingerprint, int]] = {}
        self.jobs: dict[RunFolder, Job] = {}
        self.refusals: list[str] = []
        self.outdated: dict[Path, list[RunFolder]] = {}
        self.plan = Plan()
        self.provenance = describe_sweep()

    def checked(self, config: RunConfig) -> tuple[RunConfig, Fingerprint, int]:
        key = config.model_dump_json(exclude={"seed"})
        if key not in self.checks:
            self.checks[key] = self.check(config)
        complete, code, gpus = self.checks[key]
        return complete.model_copy(update={"seed": config.seed}), code, gpus

    def place(self, study: Path, requests: list[Request]) -> None:
        stored = stored_runs(study)
        conditions = Conditions({name: condition_of(runs[0].config) for name, runs in stored.items()})
        reviewed = set()
        for request, name in zip(requests, conditions.name_all(requests), strict=True):
            config, code, gpus = self.checked(request.config)
            if name in stored and name not in reviewed:
                reviewed.add(name)
                self._review(study, stored[name], config, code)
            if name in stored and config.code == "accept":
                config, code, gpus = self.checked(with_stored_settings(config, stored[name][0]))
            folder = RunFolder(study / name / f"seed{config.seed}")
            job = Job(config, folder, code, gpus, {"command": request.overrides} | self.provenance)
            first = self.jobs.setdefault(folder, job)
            if keys := differing(
                dict(flatten(first.config.model_dump())), dict(flatten(config.model_dump()))
            ):
                raise UserError(
                    f"two runs of this sweep differ only in {', '.join(keys)}, which is no part of a "
                    f"condition, so both would be {folder.name}. Run them in different studies"
                )

    def _review(self, study: Path, runs: list[StoredRun], config: RunConfig, code: Fingerprint) -> None:
        """Act on `code=` if the code or a default has changed since a condition's stored `runs`."""
        name = runs[0].folder.path.parent.name
        changes = {run.folder: found for run in runs if (found := run.changes(config, code))}
        listing = "".join(f"\n  - {change}" for change in sorted(set().union(*changes.values())))
        if changes and config.code == "same":
            self.refusals.append(f"since {len(changes)} stored run(s) of {name}, this has changed:{listing}")
        elif changes and config.code == "accept":
            self.plan.notices.append(f"{name} goes on with its stored settings, in spite of:{listing}")
        elif changes:
            self.outdated.setdefault(study, []).extend(changes)
        scoring = config.eval.model_dump(include={"episodes", "seed", "planner", "env"})
        if other := {
            f"eval.{key}={run.config['eval'][key]}"
            for run in runs
            if run.status.finished and run.folder not in self.outdated.get(study, [])
            for key in differing(run.config["eval"], scoring)
        }:
            self.plan.notices.append(
                f"Finished runs of {name} keep the scores that they got with {', '.join(sorted(other))}. "
                "To score them otherwise, use another study."
            )

    def commit(self) -> Plan:
        if self.refusals:
            raise UserError(
                "\n".join(self.refusals) + "\nAdd code=accept to go on with the stored settings and today's "
                "code, or code=redo to set those runs aside and make them again."
            )
        for study, runs in self.outdated.items():
            self.plan.notices.append(f"Set {len(runs)} outdated run(s) aside in {set_aside(study, runs)}")
        for folder, job in self.jobs.items():
            with folder.owned() as ours:
                status = folder.read_status()
                if status.finished:
                    self.plan.finished.append(folder)
                    continue
                self.plan.jobs.append(job)
                if ours:
                    if not folder.checkpoint.exists():
                        folder.write_config(job.config)
                    folder.write_status(status.model_copy(update={"state": "queued", "error": None}))
        return self.plan
