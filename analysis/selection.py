"""How a table's scores came to be the ones that there are. It travels in the table's `attrs`."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

KEY = "worldsweep"


class Missing(NamedTuple):
    """A run that was begun or asked for, and has no score on a task."""

    condition: str
    task: str
    seed: int | str
    failed: bool  # or else it may yet finish


class Selection(NamedTuple):
    missing: tuple[Missing, ...] = ()
    looks: int = 1  # after any of which the adding of seeds might have stopped
    shared: tuple[tuple[str, ...], ...] = ()  # groups of tasks on which the same runs were scored
    external: tuple[str, ...] = ()  # the conditions from other tools' files, whose seeds pair with nothing
    references: tuple[tuple[str, float, float], ...] = ()  # tasks, each with the scores that are its 0 and 1

    @classmethod
    def of(cls, scores: pd.DataFrame) -> "Selection":
        missing, looks, shared, external, references = json.loads(scores.attrs.get(KEY) or json.dumps(cls()))
        return cls(
            tuple(Missing(*each) for each in missing),
            looks,
            tuple(map(tuple, shared)),
            tuple(external),
            tuple(map(tuple, references)),
        )

    def mark(self, scores: pd.DataFrame) -> None:
        """As text, since pandas copies `attrs` in every operation."""
        if self != Selection() or KEY in scores.attrs:
            scores.attrs[KEY] = json.dumps(self)

    def counts(self) -> Counter[tuple[str, str]]:
        """By task and condition."""
        return Counter((each.task, each.condition) for each in self.missing)

    def sharing_runs(self, tasks: list[str]) -> dict[str, tuple[str, ...]]:
        """The group of each task that is in one."""
        groups = (*self.shared, *tested_after_training(tasks))
        return {task: group for group in reversed(groups) for task in group}


def grouped(tasks: Iterable[str], group_of: dict[str, tuple[str, ...]]) -> list[list[str]]:
    """The tasks, with those that share their runs together."""
    groups: dict[object, list[str]] = {}
    for task in tasks:
        groups.setdefault(group_of.get(task, task), []).append(task)
    return list(groups.values())


def still_missing(missing: Iterable[Missing], scores: pd.DataFrame) -> tuple[Missing, ...]:
    """Without those that another attempt has made good."""
    scored = set(zip(scores["condition"], scores["task"], scores["seed"], strict=True))
    return tuple(each for each in dict.fromkeys(missing) if each[:3] not in scored)


def tested_after_training(tasks: Iterable[str]) -> list[tuple[str, ...]]:
    """The groups that share their runs, by their names: `train` and all others, or `X train` and `X ...`."""
    names = list(tasks)
    prefixes = [name.removesuffix("train") for name in names if name.rpartition(" ")[2] == "train"]
    return [tuple(name for name in names if name.startswith(prefix)) for prefix in sorted(prefixes)]
