"""Adjusted p-values for a family of tests."""

from typing import Any

import numpy as np
import pandas as pd

from worldsweep.analysis.stats.summary import Floats


def holm(p: Floats) -> Floats:
    ranked = np.sort(p)
    return np.maximum.accumulate(ranked * np.arange(len(p), 0, -1)).clip(max=1)[np.searchsorted(ranked, p)]


def bonferroni(p: Floats) -> Floats:
    return (p * len(p)).clip(max=1)


CORRECTIONS = {"holm": holm, "bonferroni": bonferroni}


def adjust(p: "pd.Series[float]", families: Any, correction: str) -> "pd.Series[float]":
    """Within each of the `families`, which are as for `groupby`. A test without a p is in none."""
    if correction == "none":
        return p
    known = p.dropna().groupby(families)
    return known.transform(lambda family: CORRECTIONS[correction](family.to_numpy()))
