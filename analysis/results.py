"""What every reader produces and every table starts from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from worldsweep.analysis.options import ALL, Contrast
from worldsweep.analysis.selection import Missing
from worldsweep.store.errors import UserError

RUN = ["condition", "task", "seed"]
ReportError = UserError


class Chart(BaseModel, frozen=True):
    """A task's score against the number that ends each condition's name; or, with `ways`, each suffix."""

    task: str
    across: str  # what that number is
    ways: bool = False


class Origin(NamedTuple):
    """What a report calls the runs of one folder, and their tasks."""

    condition: str
    environment: str = ""  # if the tasks' names need it
    is_task: bool = False  # whether the environment's name is the task's, as `walker-walk` is

    def task(self, name: str) -> str:
        """From its name in the runs' files, with or without the environment, or its name in the report."""
        own = name.removeprefix(f"{self.environment} ")
        if self.is_task and own.partition("/")[0] == "train":
            return self.environment + own.removeprefix("train")
        return name if self.holds(name) else f"{self.environment} {name}"

    def holds(self, task: str) -> bool:
        return not self.environment or f"{task} ".startswith((f"{self.environment} ", f"{self.environment}/"))


class Decided(NamedTuple):
    """A pair of a sequential study, with the scores that it was decided on, or else all so far.

    They are [seeds], or across tasks [seeds, tasks]. A run that failed is NaN.
    """

    a: NDArray[np.float64]
    b: NDArray[np.float64]
    p: float
    statistic: float
    p_adjusted: float
    p_equivalent: float  # adjusted too, and NaN without a margin
    paired: bool


@dataclass(frozen=True)
class Standing:
    """Of a sequential study."""

    pairs: dict[Contrast, Decided]
    looks: int
    batch: int
    budget: int
    alpha: float
    margin: float | None = None
    tasks: tuple[
        tuple[str, ...], ...
    ] = ()  # if the pairs are compared across these, which share runs by group

    def verdict(self, contrast: Contrast) -> str:
        pair = self.pairs[contrast]
        if pair.p_adjusted <= self.alpha:
            return "higher" if pair.statistic > 0 else "lower"
        if pair.p_equivalent <= self.alpha:
            return "typically equivalent"
        return "undecided" if self.looks else "untested"

    def awaited(self) -> list[tuple[str, str]]:
        """The tasks and conditions that need another batch."""
        waiting = [each for each in self.pairs if self.verdict(each) in ("undecided", "untested")]
        samples = dict.fromkeys(
            sample
            for each in waiting
            for task in [*chain(*self.tasks)] or [each.task]
            for sample in each._replace(task=task).samples()
        )
        return list(samples) if self.looks * self.batch < self.budget else []

    def wanted(self) -> list[str]:
        """The conditions that need another batch."""
        return list(dict.fromkeys(condition for _, condition in self.awaited()))


@dataclass
class Results:
    """Scores, and what a reader of them should be told."""

    scores: pd.DataFrame
    """condition, task, seed, score, diverged, step; and episode, where a row is one episode."""
    curves: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*RUN, "x", "score"]))
    """condition, task, seed, x, score: the learning curves."""
    labels: dict[str, str] = field(default_factory=dict)
    """Short names for the conditions that have one."""
    metric: str = "score"
    x_label: str = "environment steps"
    left_out: list[str] = field(default_factory=list)
    """Each run that gives no score, with the cause."""
    notes: list[str] = field(default_factory=list)
    baseline: str | None = None
    primary: tuple[Contrast, ...] = ()
    charts: list[Chart] = field(default_factory=list)
    """These three are an experiment's, and hold unless a report is told otherwise."""
    standing: Standing | None = None
    """If `worldsweep decide` chose the seeds. Its pairs are then the primary comparisons."""
    missing: list[Missing] = field(default_factory=list)
    """The runs that were left out, by task. `scores` carries them in its `attrs`, for `compare`."""
    measures: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*RUN, "measure", "value"]))
    """What else was measured in each run's test, such as its model's accuracy."""
    shared: list[tuple[str, ...]] = field(default_factory=list)
    """The groups of tasks on which the same runs were scored. `scores` carries these too."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """By the name of each condition's folder. Folders that differ only in their task are one condition."""
    references: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The scores that a suite gives as each task's 0 and 1. `scores` carries these too."""
    paired: bool = False
    """Whether the experiment, or `worldsweep decide`, pairs the conditions' runs by their seed."""

    def label(self, condition: str) -> str:
        name, slash, way = condition.partition("/")
        return self.labels.get(condition) or self.labels.get(name, name) + slash + way

    def origin(self, folder: str) -> Origin:
        return self.origins.get(folder, Origin(folder))

    def located(self, contrast: Contrast) -> Contrast:
        """From a contrast of folders, as a study stores it, to one of the report's conditions and tasks."""
        a, b = self.origin(contrast.a), self.origin(contrast.b)
        task = ALL if contrast.task == ALL else a.task(contrast.task)
        return contrast._replace(task=task, a=a.condition, b=b.condition)


def plain_tasks(tasks: Iterable[str]) -> list[str]:
    """Those that are not another task with a suffix, as `train/noplan` is."""
    known = dict.fromkeys(tasks)
    return [task for task in known if task.rpartition("/")[0] not in known]


def tasks_called(names: Iterable[str], tasks: Iterable[str], origins: Iterable[Origin]) -> list[str]:
    """Each name is a task, or what runs call one: `train` is that task of every environment."""
    known, origins, found = list(dict.fromkeys(tasks)), list(origins), list[str]()
    for name in names:
        meant = {name} if name in known else {origin.task(name) for origin in origins}
        if meant.isdisjoint(known):
            raise ReportError(f"there is no task '{name}'. Valid choices: {listing(known, 40)}")
        found += [task for task in known if task in meant and task not in found]
    return found


def natural(text: object) -> list[tuple[str, int]]:
    """A sort key that puts seed2 before seed10."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", str(text))]


def listing(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
