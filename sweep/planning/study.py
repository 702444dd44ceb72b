"""A study's folder: what is stored there, and whether a sweep may add to it."""

import copy
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from worldsweep.store.conditions import NOT_CONDITION, is_one_value, merged, same
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError, parse
from worldsweep.store.folder import RunFolder, StoredRun
from worldsweep.store.secrets import masked
from worldsweep.sweep.state.study_state import StudyState

SET_ASIDE = "_superseded"


def stored_runs(study: Path, survey: StudyState) -> dict[str, list[StoredRun]]:
    """By condition. A run that has stored nothing, and is not about to, can start again under any code."""
    conditions: dict[str, list[StoredRun]] = {}
    for path in sorted(study.glob("*/seed*/status.json")):
        if not re.fullmatch(r"seed\d+", path.parent.name):
            continue
        found = survey.find(folder := RunFolder(path.parent))
        if found.status.finished or found.live or folder.has_checkpoint():
            run = StoredRun(folder, folder.read_config(), found.status)
            conditions.setdefault(folder.path.parent.name, []).append(run)
    return conditions


def with_stored_settings(config: RunConfig, stored: StoredRun, defaults: Mapping[str, Any]) -> RunConfig:
    """Keys that the stored run does not have get their class's default, or else keep today's values."""
    values = config.model_dump()
    _overwrite(
        values,
        merged(defaults, {key: each for key, each in stored.config.items() if key not in NOT_CONDITION}),
    )
    return parse(RunConfig, values)


def _overwrite(values: dict[str, Any], stored: Mapping[str, Any], nested: bool = False) -> None:
    """The section of a user's class within a part is taken whole, since its keys are that class's options."""
    for key in [*{**values, **stored}]:
        sections = [each[key] for each in (values, stored) if isinstance(each.get(key), dict)]
        if nested and any(each.get("_target_") for each in sections):
            values.pop(key, None)
            values |= copy.deepcopy({key: stored[key]} if key in stored else {})
        elif key not in values or key not in stored:
            continue
        elif len(sections) == 2 and not is_one_value(key):
            _overwrite(values[key], stored[key], nested=True)
        elif not same(masked({key: values[key]}), masked({key: stored[key]})):  # a secret is today's
            values[key] = copy.deepcopy(stored[key])


def set_aside(study: Path, runs: list[RunFolder], survey: StudyState) -> str:
    """Move `runs` to a study of their own inside this one, and say so."""
    if live := [
        run.name for run in runs if any(survey.find(each).live for each in [run, *run.evaluations()])
    ]:
        raise UserError(
            f"code=redo cannot set aside runs that are still running or queued: {', '.join(live)}"
        )
    destination = study / SET_ASIDE / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
    for run in runs:
        (destination / run.name).parent.mkdir(parents=True, exist_ok=True)
        run.path.rename(destination / run.name)
    return f"Set {len(runs)} outdated run(s) aside in {destination}"
