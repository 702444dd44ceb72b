"""A study that adds seeds until it is decided: its rules, and where it stands by them."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from worldsweep.analysis.options import Contrast
from worldsweep.analysis.results import Decided, Results, Standing
from worldsweep.analysis.selection import Selection
from worldsweep.analysis.stats.corrections import holm
from worldsweep.analysis.stats.sequential import (
    SPENT,
    UNPAIRED,
    Layout,
    equivalence,
    sequential,
    whatever_is_missing,
    with_welch,
)
from worldsweep.analysis.stats.summary import Floats, by_condition, tidy
from worldsweep.store.errors import UserError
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
    paired: bool = False
    margin: float | None = Field(None, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _whole_batches(self) -> Self:
        if self.budget % self.batch:
            raise ValueError(
                f"the budget of {self.budget} seeds is no whole number of batches of {self.batch}"
            )
        return self

    @property
    def looks(self) -> int:
        return self.budget // self.batch

    def seeds(self, batches: int) -> range:
        return range(self.first_seed, self.first_seed + batches * self.batch)

    def check_reach(self, comparisons: int, layout: Layout) -> None:
        deals = layout.deals(self.batch) ** (self.looks * (len(layout.groups) or 1))
        if 2 * comparisons > self.alpha * (SPENT if self.looks > 1 else 1) * min(deals, MOST_RESAMPLES):
            raise UserError(
                f"{comparisons} comparison(s) can never be decided at alpha {self.alpha:g} with "
                f"{self.budget} seeds"
            )


class Decision(Stored, frozen=True):
    """Fixed before the first look: the error rate holds only for rules that the scores did not shape."""

    rules: Rules
    metric: str | None = None  # as asked for
    scored: str  # what that came to
    contrasts: Annotated[list[Contrast], Field(min_length=1, max_length=MAX_COMPARISONS)]
    """Of folders. Across tasks, any of a condition's folders stands for it."""
    tasks: tuple[tuple[str, ...], ...] = ()
    """If the contrasts are across tasks: those, in the groups that share their runs."""
    # A study keeps the test that it began with.
    welch: bool = False  # whether Welch's test must agree
    pairs_ways: bool = False  # whether two ways of acting of one run are paired

    @classmethod
    def read(cls, study: Path) -> "Decision | None":
        return read_stored(cls, study / FILE, "the same `worldsweep decide`")

    def layout(self, contrast: Contrast) -> Layout:
        is_paired = self.rules.paired or (self.pairs_ways and contrast.of_one_run)
        return Layout(is_paired, tuple(map(len, self.tasks)))

    def groups(self, results: Results) -> tuple[tuple[str, ...], ...]:
        """Its tasks. Those of one environment take its name once the study holds a second."""
        if len(self.tasks) != 1:
            return self.tasks
        return (tuple(map(results.origin(self.contrasts[0].a).task, self.tasks[0])),)

    def standing(self, results: Results) -> Standing:
        rules, groups = self.rules, self.groups(results)
        failed = [each for each in Selection.of(results.scores).missing if each.failed]
        runs, seeds = by_condition(tidy(results.scores), failed), rules.seeds(rules.looks)

        def batches(samples: Sequence[tuple[str, str]]) -> Floats:
            """Those that are whole on each of these tasks."""
            tasks = [runs.get(condition, {}).get(task, {}) for task, condition in samples]
            done = len([*takewhile(lambda seed: all(seed in task for task in tasks), seeds)]) // rules.batch
            scores = np.array([[task[seed] for task in tasks] for seed in rules.seeds(done)], float)
            return scores.reshape(done, rules.batch, *[len(tasks)] * bool(groups))

        contrasts, sides = [*map(results.located, self.contrasts)], []
        for each in contrasts:
            by_task = [each._replace(task=task).samples() for task in [*chain(*groups)] or [each.task]]
            a, b = map(batches, zip(*by_task, strict=True))
            sides.append((a, b))
        layouts = [*map(self.layout, contrasts)]
        looks, outcomes = judge(rules, sides, self.welch, layouts)
        pairs = {}
        for contrast, both, layout, own in zip(contrasts, sides, layouts, outcomes, strict=True):
            a, b = (side[: own.looks].reshape(-1, *side.shape[2:]) for side in both)
            pairs[contrast] = Decided(a, b, *own[1:], layout.paired)
        return Standing(pairs, looks, rules.batch, rules.budget, rules.alpha, rules.margin, groups)


class Outcome(NamedTuple):
    looks: int = 0  # batches that it rests on
    p: float = math.nan
    statistic: float = math.nan
    p_adjusted: float = math.nan
    p_equivalent: float = math.nan  # adjusted too


def judge(
    rules: Rules, pairs: list[tuple[Floats, Floats]], welch: bool = True, layouts: Sequence[Layout] = ()
) -> tuple[int, list[Outcome]]:
    """The looks made so far, and each pair as it was decided or else as it stands.

    A side is as for `sequential`, in which a run that failed is NaN.
    Holm's correction needs only that each p is valid, so it holds however the pairs depend on each other.
    """
    count, level = len(pairs), rules.alpha * (1 - 1e-9)  # so that rounding loses no verdict at the very level
    resamples = int(np.clip(20 * count * rules.looks / rules.alpha, FEWEST_RESAMPLES, MOST_RESAMPLES))
    levels = np.union1d(level / np.array([*range(1, min(count, 10)), count]), LEVELS)
    courses, equivalences = [], []
    for (a, b), layout in zip(pairs, layouts or [UNPAIRED] * count, strict=True):
        a, b = a[: len(b)], b[: len(a)]
        test = partial(sequential, looks=rules.looks, levels=levels, resamples=resamples, layout=layout)
        # Within a pair, a difference of spread leaves either sign as likely.
        test = partial(with_welch, test, rules.looks, layout) if welch and not layout.paired else test
        courses.append(whatever_is_missing(test, a, b))
        equivalences.append(equivalence(a, b, rules.looks, rules.margin, layout) if rules.margin else [])
    outcomes, look = [Outcome()] * count, 0
    while undecided := [
        place
        for place, each in enumerate(outcomes)
        if not (each.p_adjusted <= rules.alpha or each.p_equivalent <= rules.alpha)
    ]:
        if any(len(courses[place]) <= look for place in undecided):
            break
        look += 1
        for place in undecided:
            p = courses[place][look - 1][0]
            # The direction is that of the look which gave this p.
            outcomes[place] = Outcome(look, *next(each for each in courses[place] if each[0] == p))
        adjusted, equivalent = holm(np.array([each.p for each in outcomes])), np.full(count, math.nan)
        if rules.margin:
            equivalent = holm(
                np.array([own[each.looks - 1] for own, each in zip(equivalences, outcomes, strict=True)])
            )
        outcomes = [
            each._replace(p_adjusted=p, p_equivalent=within)
            for each, p, within in zip(outcomes, adjusted, equivalent, strict=True)
        ]
    return look, outcomes
