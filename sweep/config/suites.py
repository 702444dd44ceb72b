"""A suite's tasks: as its YAML file lists them, and as a run stores the one that it trains on."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from worldsweep.store.conditions import condition_of
from worldsweep.store.config import Reference, RunConfig, SuiteConfig
from worldsweep.store.errors import UserError, parse, unknown

TASK = "suite.task"
NO_HEADER = (
    "a suite's file must begin with the line '# @package _global_', with no byte-order mark before it, and "
    "list its tasks under `suite:` and `tasks:`"
)


class Task(BaseModel, frozen=True):
    reference: Reference | None = None
    overrides: str = ""  # as on the command line


def tasks_of(section: Any) -> dict[str, Task]:
    """From a composed config's `suite`. A task is a name alone, or has its reference, or is a `Task`."""
    if not isinstance(section, Mapping) or "suite" in section:
        raise UserError(NO_HEADER)
    if strange := [key for key in section if key not in ("task", "tasks")]:
        raise UserError(unknown("key", f"suite.{strange[0]}", ["task", "tasks"]))
    listed = section.get("tasks") or {}
    if isinstance(listed, list) and all(isinstance(each, str | int) for each in listed):
        listed = dict.fromkeys(listed)
    if not isinstance(listed, Mapping):
        raise UserError("suite.tasks must be a list of names, or have lines such as `CartPole-v1: [22, 500]`")
    return {
        str(name): parse(
            Task, each if isinstance(each, Mapping) else {"reference": each}, f"suite.tasks.{name}"
        )
        for name, each in listed.items()
    }


def overrides_of(task: Task) -> list[str]:
    try:
        return shlex.split(task.overrides)
    except ValueError as error:
        raise UserError(f"cannot read a task's overrides, {task.overrides}: {error}") from None


def chosen_task(suite: str, section: Any) -> dict[str, Any] | None:
    """What a run's config holds as `suite`."""
    tasks, task = tasks_of(section), section.get("task")
    if suite == "none" and not tasks:
        if task is not None:
            raise UserError(f"{TASK} chooses among a suite's tasks, so it needs one, such as suite=dmc")
        return None
    if not tasks:
        raise UserError(f"suite={suite} has no tasks: {NO_HEADER}")
    if task is None:
        raise UserError(
            f"a single run or a tuner needs {TASK} with suite={suite}. Valid choices: {', '.join(tasks)}"
        )
    if str(task) not in tasks:
        raise UserError(f"suite={suite}: " + unknown("task", str(task), list(tasks)))
    return {"name": suite, "task": str(task), "reference": tasks[str(task)].reference}


def check_follows(
    suite: SuiteConfig, written: Mapping[str, Any], changed: Iterable[str], section: Any
) -> None:
    """A run's score would go under another task's name if a key that follows the task were `changed`."""
    own = {each.partition("=")[0].lstrip("+") for each in overrides_of(tasks_of(section)[suite.task])}
    for key in changed:
        if written.get(key) == f"${{{TASK}}}" and key not in own:
            raise UserError(f"suite={suite.name} sets {key}. To run some of its tasks, use {TASK}=NAME,NAME")


def check_distinct(configs: Iterable[RunConfig]) -> None:
    """Or else a report would count one task twice."""
    tasks: dict[str, str] = {}
    for config in configs:
        if suite := config.suite:
            settings = repr(condition_of(config.model_dump(exclude={"suite": {"task", "reference"}})))
            if (other := tasks.setdefault(settings, suite.task)) != suite.task:
                raise UserError(
                    f"the tasks {other} and {suite.task} of suite={suite.name} have the same settings. In "
                    f"its file, let a key follow the task, as in `id: ${{{TASK}}}`, or give each `overrides`"
                )
