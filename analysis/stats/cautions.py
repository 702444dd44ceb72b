"""The cases in which Welch's p is too small to rest a verdict on. Each gives a p to raise it to."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from worldsweep.analysis.stats import two_sample
from worldsweep.analysis.stats.summary import Floats

UNEQUAL = 1.25  # the ratio of two counts of seeds, above which Welch's test errs too often
FEWEST_SPLITS = 40  # with which a permutation test can reach 0.05
FEW, ALLOWANCE = 5, 1.1  # seeds; and the factor on Welch's p, which with so few errs in up to 5.8%
FEW_PAIRS = 10  # which have as many degrees of freedom
RARE = 0.1  # the share of seeds below which a kind of run may go unseen, and the means still be equivalent

FEW_SCORES, COUNTS, MISSING, STOPPING = "few scores", "unequal counts", "missing runs", "added seeds"
SPREADS = "unequal spreads"


def raised(
    p: "pd.Series[float]", floors: pd.DataFrame, looks: int
) -> "tuple[pd.Series[float], pd.Series[Any]]":
    """The p that a verdict rests on, and the chief cause of its being larger. Each floor is a column."""
    highest = floors.max(axis=1)
    cause = floors.idxmax(axis=1).where((highest > p) | (looks == 1), STOPPING)
    return pd.Series(looks * np.maximum(p, highest)).clip(upper=1), cause


def p_floor(n: Any, m: Any) -> Any:
    """How often identical methods, whose seeds succeed or fail on a coin toss, fall wholly apart.

    Welch's test then gives an arbitrarily small p, so no verdict rests on a p below this.
    """
    return 2 * 0.5 ** (n + m)


def few_scores(p: Floats, n: int, m: int, is_paired: bool) -> Floats:
    """Besides luck, a t test's `p` is too small when few scores differ in spread, or have two peaks."""
    return np.fmax(p_floor(n, m), ALLOWANCE * p * (min(n, m) <= (FEW_PAIRS if is_paired else FEW)))


def unequal_counts(a: Floats, b: Floats, resamples: int) -> Floats:
    """A few seeds can all miss one of two peaks, and so seem to vary far less than they do.

    The permutation test is exact for identical methods. Welch's statistic with the smaller sample's degrees
    of freedom (Hsu's test) never errs too often for normal scores, whatever their spreads.
    """
    n, m = a.shape[1], b.shape[1]
    if max(n, m) <= UNEQUAL * min(n, m) or min(n, m) < 2:
        return np.zeros(len(a))
    pooled = np.hstack([a, b])
    pooled = np.where(np.isinf(pooled).any(1, keepdims=True), stats.rankdata(pooled, axis=1), pooled)
    a, b = pooled[:, :n], pooled[:, n:]
    p = np.nan_to_num(2 * stats.t.sf(np.abs(two_sample.welch(a, b)["statistic"]), min(n, m) - 1))
    enough = two_sample.splits(n, m) >= FEWEST_SPLITS
    return np.maximum(p, two_sample.permutation(a, b, resamples)["p"]) if enough else p


def at_worst(a: Floats, b: Floats, a_is_higher: Any, missing: Any) -> Floats:
    """By ranks, if the higher side's `missing` runs [pairs, 2] were the worst, and the other's the best."""
    p = np.zeros(len(a))
    for counts in np.unique(missing[missing.any(1)], axis=0):
        rows = (missing == counts).all(1)
        worst = np.where(a_is_higher[rows], -np.inf, np.inf)[:, None]
        first, second = (
            np.hstack([a[rows], worst.repeat(counts[0], 1)]),
            np.hstack([b[rows], -worst.repeat(counts[1], 1)]),
        )
        found = two_sample.mann_whitney(first, second)
        lead = found["statistic"] - first.shape[1] * second.shape[1] / 2
        p[rows] = np.where(np.where(a_is_higher[rows], lead, -lead) > 0, found["p"], 1)
    return p


def unseen_share(seeds: Any, alpha: float) -> Any:
    """The commonest kind of run that so many seeds miss with probability `alpha`."""
    return 1 - alpha ** (1 / seeds)


def equivalent_in_the_median(a: Floats, b: Floats, margin: float) -> Floats:
    """Two one-sided tests by ranks, that a run of `a` is typically within `margin` of a run of `b`."""
    above = stats.mannwhitneyu(a + margin, b, axis=1, alternative="greater", method="asymptotic").pvalue
    below = stats.mannwhitneyu(a - margin, b, axis=1, alternative="less", method="asymptotic").pvalue
    return np.maximum(above, below)


def equivalent_in_the_mean(a: Floats, b: Floats, margin: float) -> Floats:
    """TOST, after each side has been given two more runs at the extreme that tells against equivalence.

    Rare failures are usually seen less often than they happen, and TOST alone takes that at face value.
    """
    pooled = np.hstack([a, b])
    low, high = (np.repeat(end(pooled, axis=1, keepdims=True), 2, 1) for end in (np.min, np.max))
    ends = [(np.hstack([a, own]), np.hstack([b, other])) for own, other in ((low, high), (high, low))]
    return np.maximum(*(two_sample.equivalence(*pair, margin)["p"] for pair in ends))
