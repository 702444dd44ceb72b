"""What is to be compared: the scores and options, checked once, and which runs the design pairs."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from worldsweep.analysis.options import TESTS, Contrast, Testing
from worldsweep.analysis.results import ReportError, listing
from worldsweep.analysis.selection import Selection
from worldsweep.analysis.stats.summary import Scores, by_condition, by_seed, tidy

MAX_PAIRS = 60_000


class Design:
    def __init__(self, scores: pd.DataFrame, testing: Testing | None = None) -> None:
        self.scores, self.selection = tidy(scores), Selection.of(scores)
        self.testing, self.by_seed = testing or Testing(), by_seed(scores)
        self.conditions = list(self.scores["condition"].unique())
        self._check()

    @cached_property
    def runs(self) -> dict[str, Scores]:
        return by_condition(self.scores, self.selection.missing)

    def pairs_runs(self, contrast: Contrast) -> bool:
        """Two ways of acting are of the same runs. Two conditions share a seed only if that was planned."""
        ours = {contrast.a, contrast.b}.isdisjoint(self.selection.external)
        return self.by_seed and (contrast.of_one_run or (self.testing.paired and ours))

    def _check(self) -> None:
        testing, baseline = self.testing, self.testing.baseline
        if not 0 < testing.alpha < 0.5:
            raise ReportError(f"alpha must be above 0 and below 0.5, not {testing.alpha}")
        if testing.margin is not None and not 0 < testing.margin < np.inf:
            raise ReportError(f"the margin must be a positive number, not {testing.margin}")
        if strange := [test for test in testing.tests if test not in TESTS]:
            raise ReportError(f"there is no test '{strange[0]}'. Valid choices: {', '.join(TESTS)}")
        if baseline is not None and baseline not in self.conditions:
            raise ReportError(
                f"the baseline '{baseline}' is not among the conditions: {listing(self.conditions)}"
            )
        if testing.paired and set(self.conditions) <= set(self.selection.external):
            raise ReportError(
                "--paired needs worldsweep's own runs: a seed's number in another tool's files pairs nothing"
            )
        if testing.paired and not self.by_seed:
            raise ReportError("runs are paired by their seed, so --paired needs one score for each seed")
        sizes = self.scores.groupby("task")["condition"].nunique()
        if (count := (sizes * (sizes - 1) // 2 if baseline is None else sizes - 1).sum()) > MAX_PAIRS:
            raise ReportError(
                f"{count} comparisons are past the limit of {MAX_PAIRS}: use --baseline or --task"
            )


def pairs_of(conditions: Iterable[str], baseline: str | None) -> list[tuple[str, str]]:
    """All of them; or those with the baseline, which then comes first."""
    pairs = ((b, a) if b == baseline else (a, b) for a, b in combinations(conditions, 2))
    return [(a, b) for a, b in pairs if baseline in (None, a)]
