"""What every reader produces and every table starts from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from worldsweep.analysis.options import Contrast
from worldsweep.analysis.selection import Missing
from worldsweep.store.errors import UserError

RUN = ["condition", "task", "seed"]
ReportError = UserError


class Chart(BaseModel, frozen=True):
    """A task's score against the number that ends each condition's name; or, with `ways`, each suffix."""

    task: str
    across: str  # what that number is
    ways: bool = False


class Decided(NamedTuple):
    """A pair of a sequential study, with the scores that it was decided on, or else all so far.

    A run that failed is NaN.
    """

    a: NDArray[np.float64]
    b: NDArray[np.float64]
    p: float
    statistic: float
    p_adjusted: float


@dataclass(frozen=True)
class Standing:
    """Of a sequential study."""

    pairs: dict[Contrast, Decided]
    looks: int
    batch: int
    budget: int
    alpha: float

    def verdict(self, contrast: Contrast) -> str:
        pair = self.pairs[contrast]
        if pair.p_adjusted <= self.alpha:
            return "higher" if pair.statistic > 0 else "lower"
        return "undecided" if self.looks else "untested"

    def wanted(self) -> list[str]:
        """The conditions that need another batch."""
        waiting = [each for each in self.pairs if self.verdict(each) in ("undecided", "untested")]
        names = dict.fromkeys(name for each in waiting for name in (each.a, each.b))
        return list(names) if self.looks * self.batch < self.budget else []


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
    methods: dict[str, str] = field(default_factory=dict)
    """A name for each set of conditions that differ only in their `env.id`, by condition."""

    def label(self, condition: str) -> str:
        name, slash, way = condition.partition("/")
        return self.labels.get(condition) or self.labels.get(name, name) + slash + way


def plain_tasks(tasks: Iterable[str]) -> list[str]:
    """Those that are not another task with a suffix, as `train/noplan` is."""
    known = dict.fromkeys(tasks)
    return [task for task in known if task.rpartition("/")[0] not in known]


def natural(text: object) -> list[tuple[str, int]]:
    """A sort key that puts seed2 before seed10."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", str(text))]


def listing(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
