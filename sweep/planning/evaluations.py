"""From requests to new evaluations of finished runs."""

import re
from pathlib import Path
from typing import Any

from worldsweep.runner.job import Job
from worldsweep.runner.provenance import describe_sweep
from worldsweep.store.conditions import condition_name, differing, flatten, merged
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError, parse
from worldsweep.store.folder import EVALUATIONS, RunFolder
from worldsweep.store.lease import Lease
from worldsweep.store.secrets import masked
from worldsweep.sweep.config.requests import HOW_TO_RUN, Request
from worldsweep.sweep.planning.plan import Check, Checked, Plan
from worldsweep.sweep.planning.study import set_aside
from worldsweep.sweep.state.study_state import StudyState, find_runs

FOR_TRAINING = ("eval.every", "eval.validation_episodes")


class Evaluations:
    """Like Placing. A run to which a change does not apply is passed over, unless that is true of all."""

    def __init__(self, paths: list[Path], requests: list[Request], check: Check) -> None:
        changes = [changes_of(request) for request in requests]
        runs = {run: run.read_status() for run in find_runs(paths) if not run.trained}
        self.notices = []
        if others := [run.name for run, status in runs.items() if status.state != "done"]:
            self.notices.append(f"Passed over {len(others)} run(s) that are not done, such as {others[0]}.")
        stored = {run: run.read_config() for run, status in runs.items() if status.state == "done"}
        if not stored:
            raise UserError("no run there is done yet, so there is nothing to evaluate")
        self.jobs: dict[RunFolder, tuple[Job, Checked]] = {}
        provenance = describe_sweep()
        for request, change in zip(requests, changes, strict=True):
            name, refusals, before = condition_name([], masked(change)), {}, len(self.jobs)
            for run, values in stored.items():
                if run.path.parent in refusals:
                    continue
                try:
                    checked = check(_evaluation_config(values, request.config, change))
                except UserError as error:
                    refusals[run.path.parent] = str(error)
                    continue
                modules = checked.code.changes_since(*runs[run].code)
                if modules and request.config.code == "same":
                    raise UserError(
                        f"since {run.name} was trained, the code of {', '.join(modules)} has changed. "
                        "Add code=accept to evaluate it with today's code."
                    )
                folder = RunFolder(run.path / EVALUATIONS / name)
                command = {"command": request.overrides} | provenance
                self.jobs[folder] = Job(checked.config, folder, checked.code, checked.gpus, command), checked
            if refusals and len(self.jobs) == before:
                raise UserError("\n".join(dict.fromkeys(refusals.values())))
            self.notices += [f"Passed over {path.name} for {name}: {why}" for path, why in refusals.items()]
        self.studies = sorted({folder.study for folder in self.jobs})

    def plan(self, locks: dict[Path, Lease]) -> Plan:
        plan = Plan(notices=self.notices)
        for study in self.studies:
            survey = StudyState(study)
            jobs = [pair for folder, pair in self.jobs.items() if folder.study == study]
            outdated = [(job, found) for job, _ in jobs if (found := _changes(job))]
            for job, found in outdated:
                if job.config.code == "same":
                    raise UserError(
                        f"since {job.folder.name} was made, this has changed: {', '.join(found)}. Add "
                        "code=accept to keep it beside new evaluations, or code=redo to make it again."
                    )
            if redone := [job.folder for job, _ in outdated if job.config.code == "redo"]:
                plan.notices.append(set_aside(study, redone, survey))
            for job, checked in jobs:
                plan.add(job, checked, survey)
        return plan


def changes_of(request: Request) -> dict[str, Any]:
    """The evaluation's settings that were typed, by their keys under `eval`."""
    changes = {}
    for override in request.overrides:
        key = re.sub(r"^[+~]*(planner@)?", "", override.partition("=")[0])
        if key in FOR_TRAINING or not (key.startswith("eval.") or key.partition(".")[0] in HOW_TO_RUN):
            guess = f" Did you mean 'eval.{key}'?" if key.startswith(("planner", "env.", "seed")) else ""
            raise UserError(
                f"{key} belongs to training, which evaluate does not repeat.{guess} "
                f"Valid choices: eval, {', '.join(sorted(HOW_TO_RUN))}"
            )
        if key.startswith("eval."):
            value: Any = request.config.model_dump()
            for part in key.split("."):
                value = value[part]
            named = key == "eval.planner" and "_target_" in value
            changes[key.removeprefix("eval.")] = value["name"] if named else value
    if not changes:
        raise UserError("say what to evaluate otherwise, such as eval.planner.budget=50 or eval.seed=1")
    return changes


def _evaluation_config(stored: dict[str, Any], asked: RunConfig, changes: dict[str, Any]) -> RunConfig:
    scoring = stored["eval"] | {"controls": False}
    for key in {key.partition(".")[0] for key in changes}:
        value = getattr(asked.eval, key)
        scoring[key] = (
            merged(scoring[key], value) if isinstance(value, dict) and "_target_" not in value else value
        )
    wandb = stored["wandb"] | asked.wandb.model_dump(exclude_defaults=True)
    return parse(
        RunConfig,
        stored | asked.model_dump(include=HOW_TO_RUN) | {"eval": scoring, "wandb": wandb, "init": None},
    )


def _changes(job: Job) -> list[str]:
    """Since this evaluation was last made."""
    if not (status := job.folder.read_status()).finished:
        return []
    then, now = (
        dict(flatten(masked(each))) for each in (job.folder.read_config()["eval"], job.config.eval.scoring())
    )
    modules = [f"the code of {name}" for name in job.code.changes_since(*status.code)]
    return modules + [f"eval.{key}" for key in differing(then, now)]
