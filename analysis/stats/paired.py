"""Tests of runs that the design pairs by their seed. `differences` is [pairs of conditions, seeds]."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from worldsweep.analysis.stats.summary import Floats
from worldsweep.analysis.stats.two_sample import Columns, one_sided_pair, t_columns


class Matched(NamedTuple):
    """The scores of two conditions, seed by seed."""

    a: Floats
    b: Floats
    lost: int  # the seeds on which either run is missing


def matched(a: Floats, b: Floats) -> Matched | None:
    """From scores in the same order of seeds, with NaN for a missing run.

    There is no t test of differences that do not vary, or of a run that diverged, and so no match.
    """
    whole = ~np.isnan(a) & ~np.isnan(b)
    if whole.sum() < 2 or np.isinf([a, b]).any():
        return None
    a, b = a[whole], b[whole]
    varies = np.ptp(a - b) > 1e-9 * np.abs([a, b]).max()
    return Matched(a, b, int((~whole).sum())) if varies else None


def paired_t(differences: Floats) -> Columns:
    return t_columns(stats.ttest_1samp(differences, 0, axis=1))


def equivalence(differences: Floats, margin: float) -> Columns:
    """Two one-sided paired t tests (TOST), against a mean difference of ±`margin` or more."""
    return one_sided_pair(
        stats.ttest_1samp(differences, -margin, axis=1, alternative="greater"),
        stats.ttest_1samp(differences, margin, axis=1, alternative="less"),
    )


def equivalent_in_the_median(differences: Floats, margin: float) -> Floats:
    """Two one-sided sign tests, that a seed's difference is typically within `margin`."""
    within = np.minimum((differences > -margin).sum(1), (differences < margin).sum(1))
    return stats.binom.sf(within - 1, differences.shape[1], 0.5)


def equivalent_in_the_mean(differences: Floats, margin: float) -> Floats:
    """TOST, after two more seeds with the largest difference seen have been added, in either direction."""
    extreme = np.abs(differences).max(1, keepdims=True).repeat(2, 1)
    return np.maximum(
        *(equivalence(np.hstack([differences, sign * extreme]), margin)["p"] for sign in (1, -1))
    )


def at_worst(differences: Floats, a_is_higher: Any, lost: Any) -> Floats:
    """The sign test's p, if every `lost` seed had gone against the higher side."""
    signs = np.sign(differences) * np.where(a_is_higher, 1, -1)[:, None]
    wins, losses = (signs > 0).sum(1), (signs < 0).sum(1) + lost
    return np.where(lost > 0, np.minimum(2 * stats.binom.sf(wins - 1, wins + losses, 0.5), 1), 0)
