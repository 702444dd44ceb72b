"""From requests to jobs. Whatever is refused is refused before a run's folder is touched."""

from dataclasses import replace
from pathlib import Path

from worldsweep.runner.job import Job
from worldsweep.runner.provenance import describe_sweep
from worldsweep.store.conditions import condition_of, differing, flatten, same
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.folder import RunFolder, StoredRun, source_of
from worldsweep.store.lease import Lease
from worldsweep.sweep.config.grid import Experiment
from worldsweep.sweep.config.requests import Request
from worldsweep.sweep.planning.experiments import ExperimentRecord, reuse
from worldsweep.sweep.planning.naming import Conditions
from worldsweep.sweep.planning.plan import Check, Checked, Plan
from worldsweep.sweep.planning.study import set_aside, stored_runs, with_stored_settings
from worldsweep.sweep.state.study_state import StudyState


class Placing:
    """The constructor checks the requests, and `plan` is called while their `studies` are locked."""

    def __init__(self, requests: list[Request], check: Check, experiment: Experiment) -> None:
        self.check, self.sources, self.record = check, experiment.sources, ExperimentRecord(experiment)
        self.requests: dict[Path, dict[int, Request]] = {}
        self.placed: dict[int, RunFolder] = {}  # by the request's number
        for number, request in enumerate(requests):
            config = check(request.config).config
            self.requests.setdefault(config.folder, {})[number] = replace(request, config=config)
        self.studies = sorted(self.requests)
        self.jobs: dict[RunFolder, tuple[Job, Checked]] = {}
        self.refusals: list[str] = []
        self.notices: list[str] = []
        self.outdated: dict[Path, list[RunFolder]] = {}
        self.provenance = describe_sweep()

    def plan(self, locks: dict[Path, Lease]) -> Plan:
        surveys = {study: StudyState(study) for study in self.studies}
        for study in self.studies:
            self._place(study, surveys[study])
        if self.refusals:
            raise UserError(
                "\n".join(self.refusals) + "\nAdd code=accept to go on with the stored settings and today's "
                "code, or code=redo to set those runs aside and make them again."
            )
        redone = {folder for folders in self.outdated.values() for folder in folders}
        for folder, (job, _) in self.jobs.items():
            if job.config.init and (
                folder in redone or not (folder.has_checkpoint() or folder.read_status().finished)
            ):
                source_of(job.config)
        plan = Plan(notices=self.notices)
        for study, runs in self.outdated.items():
            plan.notices.append(set_aside(study, runs, surveys[study]))
        for study in self.studies:
            self.record.write(study, locks[study], [self.placed[number] for number in sorted(self.placed)])
        reused = 0
        for folder, (job, checked) in self.jobs.items():
            reused += reuse(job, self.sources, locks[folder.study])
            plan.add(job, checked, surveys[folder.study])
        if reused:
            plan.notices.append(f"Copied {reused} finished run(s) from {' or '.join(self.sources)}.")
        return plan

    def _place(self, study: Path, survey: StudyState) -> None:
        stored, requests = stored_runs(study, survey), self.requests[study]
        conditions = Conditions({name: condition_of(runs[0].config) for name, runs in stored.items()})
        reviewed = set()
        for (number, request), name in zip(
            requests.items(), conditions.name_all([*requests.values()]), strict=True
        ):
            checked = self.check(request.config)
            if name in stored and name not in reviewed:
                reviewed.add(name)
                self._review(study, stored[name], checked.config, checked.code)
            if name in stored and checked.config.code == "accept":
                checked = self.check(with_stored_settings(checked.config, stored[name][0], checked.defaults))
            config = checked.config
            folder = self.placed[number] = RunFolder(study / name / f"seed{config.seed}")
            job = Job(
                config, folder, checked.code, checked.gpus, {"command": request.overrides} | self.provenance
            )
            first = self.jobs.setdefault(folder, (job, checked))[0].config
            if not same(first.model_dump(), config.model_dump()):
                keys = differing(dict(flatten(first.model_dump())), dict(flatten(config.model_dump())))
                raise UserError(
                    f"two runs of this sweep differ only in {', '.join(keys) or 'eval'}, which is no part "
                    f"of a condition, so both would be {folder.name}. Run them in different studies"
                )

    def _review(self, study: Path, runs: list[StoredRun], config: RunConfig, code: Fingerprint) -> None:
        """Act on `code=` if the code or a default has changed since a condition's stored `runs`."""
        name = runs[0].folder.path.parent.name
        changes = {run.folder: found for run in runs if (found := run.changes(config, code))}
        listing = "".join(f"\n  - {change}" for change in sorted(set().union(*changes.values())))
        if changes and config.code == "same":
            self.refusals.append(f"since {len(changes)} stored run(s) of {name}, this has changed:{listing}")
        elif changes and config.code == "accept":
            self.notices.append(f"{name} goes on with its stored settings, in spite of:{listing}")
        elif changes:
            self.outdated.setdefault(study, []).extend(changes)
        if other := {
            f"eval.{key}={run.config['eval'][key]}"
            for run in runs
            if run.status.finished and run.folder not in self.outdated.get(study, [])
            for key in differing(run.config["eval"], config.eval.scoring())
        }:
            self.notices.append(
                f"Finished runs of {name} keep the scores that they got with {', '.join(sorted(other))}. "
                "To score them otherwise, use worldsweep evaluate."
            )
