"""The choices that a user has in reading and comparing."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["seed", "episode"]
Correction = Literal["holm", "bonferroni", "none"]
Family = Literal["test", "all"]
Normalise = Literal["auto", "none", "minmax"]

TESTS = ("welch", "permutation", "mann_whitney", "levene")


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
