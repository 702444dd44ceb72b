"""A study's folder: what is stored there, and whether a sweep may add to it."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from worldsweep.runner.config import RunConfig, UserError, parse
from worldsweep.runner.fingerprint import Fingerprint
from worldsweep.runner.folder import RunFolder, Status
from worldsweep.store.secrets import masked
from worldsweep.store.settings import NOT_CONDITION, condition_of, differing, is_one_value, same
from worldsweep.sweep.survey import Survey

SET_ASIDE = "_superseded"


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    config: dict[str, Any]
    status: Status

    def changes(self, config: RunConfig, code: Fingerprint) -> list[str]:
        """How `config` and `code` differ from what made this run."""
        then, now = condition_of(self.config), condition_of(config.model_dump())
        modules = code.changes_since(*self.status.code)
        settings = [f"{key} was {then[key]} and is now {now[key]}" for key in differing(then, now)]
        return settings + [f"the code of {module}" for module in modules]


def stored_runs(study: Path, survey: Survey) -> dict[str, list[StoredRun]]:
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
    _overwrite(values, defaults)
    _overwrite(values, {key: value for key, value in stored.config.items() if key not in NOT_CONDITION})
    return parse(RunConfig, values)


def _overwrite(values: dict[str, Any], stored: Mapping[str, Any]) -> None:
    for key in values.keys() & stored.keys():
        if isinstance(values[key], dict) and isinstance(stored[key], dict) and not is_one_value(key):
            _overwrite(values[key], stored[key])
        elif not same(masked({key: values[key]}), masked({key: stored[key]})):  # a secret is today's
            values[key] = copy.deepcopy(stored[key])


def set_aside(study: Path, runs: list[RunFolder], survey: Survey) -> str:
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
