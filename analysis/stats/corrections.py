"""Adjusted p-values for a family of tests."""

import numpy as np

from worldsweep.analysis.stats.summary import Floats


def holm(p: Floats) -> Floats:
    ranked = np.sort(p)
    return np.maximum.accumulate(ranked * np.arange(len(p), 0, -1)).clip(max=1)[np.searchsorted(ranked, p)]


def bonferroni(p: Floats) -> Floats:
    return (p * len(p)).clip(max=1)


CORRECTIONS = {"holm": holm, "bonferroni": bonferroni}
