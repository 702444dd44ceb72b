"""The choices that a user has in reading and comparing."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Unit = Literal["seed", "episode"]
Correction = Literal["holm", "bonferroni", "none"]
Family = Literal["test", "all"]
Normalise = Literal["auto", "none", "minmax"]
Axis = Literal["steps", "updates", "time"]

TESTS = ("welch", "permutation", "mann_whitney", "levene")
ALL = "all"  # the task of a comparison across tasks


@dataclass(frozen=True)
class Reading:
    """Which numbers to take from the files."""

    metric: str | None = None
    tasks: tuple[str, ...] = ()
    step: float | Literal["last"] | None = None
    unit: Unit = "seed"
    condition_columns: tuple[str, ...] = ()
    seed_column: str | None = None
    episode_column: str | None = None
    task_column: str | None = None
    step_column: str | None = None
    decimal: Literal[".", ","] | None = None
    shared_runs: bool = False  # whether a seed in other tools' files is one run, scored on every task
    x_axis: Axis | None = None  # of the curves. By default steps, or updates where the data is fixed


class Contrast(NamedTuple):
    """Two conditions on a task. One with a way is scored on the task with that suffix."""

    task: str
    a: str
    b: str
    way_a: str = ""
    way_b: str = ""

    def samples(self) -> list[tuple[str, str]]:
        """The task and condition of each side."""
        return [(f"{self.task}/{way}" if way else self.task, name) for name, way in self._sides()]

    def names(self) -> list[str]:
        return [f"{name}/{way}" if way else name for name, way in self._sides()]

    @property
    def of_one_run(self) -> bool:
        """Whether it compares two ways of acting of the same trained runs."""
        return self.a == self.b

    def _sides(self) -> list[tuple[str, str]]:
        return [(self.a, self.way_a), (self.b, self.way_b)]


@dataclass(frozen=True)
class Testing:
    """How to compare the conditions."""

    __test__ = False  # not one of pytest's

    baseline: str | None = None
    alpha: float = 0.05
    correction: Correction = "holm"
    family: Family = "test"
    tests: tuple[str, ...] = TESTS
    margin: float | None = None
    normalise: Normalise = "auto"
    primary: tuple[Contrast, ...] = ()  # with none, all pairs on the plain tasks are
    paired: bool = False  # whether the design pairs the runs of two conditions by their seed
