"""A study that adds seeds until it is decided: its rules, and where it stands by them."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, model_validator

from worldsweep.analysis.options import Contrast
from worldsweep.analysis.results import Decided, Standing
from worldsweep.analysis.selection import Selection
from worldsweep.analysis.stats.corrections import holm
from worldsweep.analysis.stats.sequential import SPENT, sequential, whatever_is_missing, with_welch
from worldsweep.analysis.stats.summary import Floats, tidy
from worldsweep.store.format import Stored, read_stored

FILE = "decision.json"
MAX_COMPARISONS = 100
FEWEST_RESAMPLES, MOST_RESAMPLES = 10_000, 50_000
# The levels to which a p is rounded up.
LEVELS = np.union1d(np.outer([1, 1.5, 2, 3, 5, 7], 10.0 ** np.arange(-5, 0)), np.arange(10, 100, 2) / 1000)


class Rules(BaseModel, frozen=True):
    batch: int = Field(ge=2, le=100)
    budget: int = Field(ge=2, le=1000)
    alpha: float = Field(gt=0, lt=0.5)
    first_seed: int = Field(ge=0)

    @model_validator(mode="after")
    def _can_decide(self) -> Self:
        if self.budget % self.batch:
            raise ValueError(
                f"the budget of {self.budget} seeds is no whole number of batches of {self.batch}"
            )
        self.check_reach(1)
        return self

    @property
    def looks(self) -> int:
        return self.budget // self.batch

    def seeds(self, batches: int) -> range:
        return range(self.first_seed, self.first_seed + batches * self.batch)

    def check_reach(self, comparisons: int) -> None:
        if 2 * comparisons > self.alpha * (SPENT if self.looks > 1 else 1) * min(
            math.comb(2 * self.batch, self.batch) ** self.looks, MOST_RESAMPLES
        ):
            raise ValueError(
                f"{comparisons} comparison(s) can never be decided at alpha {self.alpha:g} with "
                f"{self.budget} seeds"
            )


class Decision(Stored, frozen=True):
    """Fixed before the first look: the error rate holds only for rules that the scores did not shape."""

    rules: Rules
    metric: str | None = None  # as asked for
    scored: str  # what that came to
    contrasts: Annotated[list[Contrast], Field(min_length=1, max_length=MAX_COMPARISONS)]
    welch: bool = False  # whether Welch's test must agree. A study keeps the test that it began with

    @classmethod
    def read(cls, study: Path) -> "Decision | None":
        return read_stored(cls, study / FILE, "the same `worldsweep decide`")

    def standing(self, scores: pd.DataFrame) -> Standing:
        """From a table with a row for each condition, task and seed."""
        failed = {each[:3] for each in Selection.of(scores).missing if each.failed}
        scores, rules = tidy(scores).reset_index(drop=True), self.rules
        values = scores["score"].mask(scores["diverged"], -np.inf)
        by_seed = values.groupby([scores["task"], scores["condition"]])
        tables = {key: own.set_axis(scores["seed"][own.index]) for key, own in by_seed}

        def batches(task: str, condition: str) -> Floats:
            own = tables.get((task, condition), pd.Series()).reindex(rules.seeds(rules.looks))
            awaited = own.isna() & ~own.index.isin([seed for *of, seed in failed if of == [condition, task]])
            whole = ~awaited.to_numpy().reshape(rules.looks, -1).any(1).cumsum().astype(bool)
            return own.to_numpy(float).reshape(rules.looks, -1)[whole]

        contrasts = [
            _renamed(each, [*tables, *((task, name) for name, task, _ in failed)]) for each in self.contrasts
        ]
        sides = [[batches(*side) for side in each.samples()] for each in contrasts]
        looks, outcomes = judge(rules, [(a, b) for a, b in sides], self.welch)
        pairs = {
            contrast: Decided(a[: own.looks].ravel(), b[: own.looks].ravel(), *own[1:])
            for contrast, (a, b), own in zip(contrasts, sides, outcomes, strict=True)
        }
        return Standing(pairs, looks, rules.batch, rules.budget, rules.alpha)


def _renamed(contrast: Contrast, known: Iterable[Any]) -> Contrast:
    """A study's tasks are prefixed with their environment once it holds a second one."""
    tasks = [task for task, name in known if name == contrast.a and task.endswith(f" {contrast.task}")]
    return contrast._replace(task=tasks[0]) if tasks else contrast


class Outcome(NamedTuple):
    looks: int = 0  # batches that it rests on
    p: float = math.nan
    statistic: float = math.nan
    p_adjusted: float = math.nan


def judge(rules: Rules, pairs: list[tuple[Floats, Floats]], welch: bool = True) -> tuple[int, list[Outcome]]:
    """The looks made so far, and each pair as it was decided or else as it stands.

    A side is [batches, seeds], in which a run that failed is NaN.
    Holm's correction needs only that each p is valid, so it holds however the pairs depend on each other.
    """
    count, level = len(pairs), rules.alpha * (1 - 1e-9)  # so that rounding loses no verdict at the very level
    resamples = int(np.clip(20 * count * rules.looks / rules.alpha, FEWEST_RESAMPLES, MOST_RESAMPLES))
    levels = np.union1d(level / np.array([*range(1, min(count, 10)), count]), LEVELS)
    test = partial(sequential, looks=rules.looks, levels=levels, resamples=resamples)
    test = partial(with_welch, test, rules.looks) if welch else test
    courses = [whatever_is_missing(test, a[: len(b)], b[: len(a)]) for a, b in pairs]
    outcomes, look = [Outcome()] * count, 0
    while undecided := [place for place, each in enumerate(outcomes) if not each.p_adjusted <= rules.alpha]:
        if any(len(courses[place]) <= look for place in undecided):
            break
        look += 1
        for place in undecided:
            p = courses[place][look - 1][0]
            # The direction is that of the look which gave this p.
            outcomes[place] = Outcome(look, *next(each for each in courses[place] if each[0] == p))
        adjusted = holm(np.array([each.p for each in outcomes]))
        outcomes = [each._replace(p_adjusted=p) for each, p in zip(outcomes, adjusted, strict=True)]
    return look, outcomes
