"""Two-sided tests of many pairs at once. `a` is [pairs, n] and `b` is [pairs, m].

Each returns the columns of its rows in comparisons.csv. `smallest_p` is the least that the test
could have given with these sample sizes.
"""

import math
from typing import Any

import numpy as np
from scipy import stats

from worldsweep.analysis.stats.summary import CONFIDENCE, Floats

Columns = dict[str, Any]

MOST_RESAMPLES, FEWEST_RESAMPLES = 199_999, 9_999
CELLS = 8_000_000  # numbers in one array of the permutation test


def splits(n: int, m: int) -> float:
    """The ways of dealing the pooled scores into the two groups."""
    return float(min(math.comb(n + m, n), 10**300))


def welch(a: Floats, b: Floats) -> Columns:
    return t_columns(stats.ttest_ind(a, b, axis=1, equal_var=False))


def t_columns(result: Any) -> Columns:
    low, high = result.confidence_interval(CONFIDENCE)
    return {
        "statistic": result.statistic,
        "p": result.pvalue,
        "df": result.df,
        "ci_low": low,
        "ci_high": high,
    }


def resamples_for(pairs: int, scores: int) -> int:
    """As many as a report of `pairs` comparisons, of `scores` values each, can afford."""
    return int(np.clip(min(8_000_000 // pairs, 20_000_000 // scores), FEWEST_RESAMPLES, MOST_RESAMPLES))


def permutation(a: Floats, b: Floats, resamples: int) -> Columns:
    """Of the difference in means. Exact if there are at most `resamples` splits."""
    n, m = a.shape[1], b.shape[1]
    pooled = np.concatenate([a, b], axis=1)
    # SciPy takes sums within 100 ulps as ties, which holds only for sums that are not near zero.
    pooled = pooled - pooled.min(axis=1, keepdims=True)
    chunks = np.array_split(pooled, math.ceil(len(pooled) * min(resamples, splits(n, m)) / CELLS))
    p = np.concatenate([_permutation_p(chunk, n, resamples) for chunk in chunks])
    exact = splits(n, m) <= resamples
    return {
        "statistic": a.mean(axis=1) - b.mean(axis=1),
        "p": p,
        "smallest_p": 2 / (splits(n, m) if exact else resamples + 1),
        "method": "exact" if exact else f"{resamples} resamples",
    }


def _permutation_p(pooled: Floats, n: int, resamples: int) -> Floats:
    """SciPy permutes the positions, and one matrix product then serves every pair."""

    def first_group_sums(first: Any, _: Any, axis: int) -> Any:
        members = np.zeros((*first.shape[:-1], pooled.shape[1]))
        np.put_along_axis(members, first.astype(int), 1.0, axis=-1)
        return members @ pooled.T  # orders the splits as the difference in means does

    positions = np.arange(pooled.shape[1], dtype=float)
    return stats.permutation_test(
        (positions[:n], positions[n:]),
        first_group_sums,
        vectorized=True,
        n_resamples=resamples,
        batch=max(1, CELLS // 4 // len(positions)),
        rng=np.random.default_rng(0),
    ).pvalue


def mann_whitney(a: Floats, b: Floats) -> Columns:
    """Also gives the probability of improvement. This is the one test that takes -inf."""
    n, m = a.shape[1], b.shape[1]
    ranks = stats.rankdata(np.concatenate([a, b], axis=1), axis=1)
    tied = (np.diff(np.sort(ranks, axis=1), axis=1) == 0).any(axis=1)
    statistic, p = np.empty((2, len(a)))
    # SciPy picks one method for all that it is given, and a tie anywhere rules out the exact one.
    for rows in (tied, ~tied):
        if rows.any():
            statistic[rows], p[rows] = stats.mannwhitneyu(ranks[rows, :n], ranks[rows, n:], axis=1)
    apart = stats.mannwhitneyu(np.arange(n), np.arange(n, n + m)).pvalue
    return {"statistic": statistic, "p": p, "smallest_p": np.minimum(apart, p)}


def levene(a: Floats, b: Floats) -> Columns:
    result = stats.levene(a, b, center="median", axis=1)
    # Of three scores, one is the median and adds no deviation. That caps the statistic at 4.
    smallest = stats.f.sf(4, 1, 4) if a.shape[1] == b.shape[1] == 3 else 0.0
    return {"statistic": result.statistic, "p": result.pvalue, "smallest_p": smallest}


def equivalence(a: Floats, b: Floats, margin: float) -> Columns:
    """Two one-sided Welch tests (TOST), against a difference of ±`margin` or more."""
    above = stats.ttest_ind(a + margin, b, axis=1, equal_var=False, alternative="greater")
    below = stats.ttest_ind(a - margin, b, axis=1, equal_var=False, alternative="less")
    return one_sided_pair(above, below)


def one_sided_pair(above: Any, below: Any) -> Columns:
    """Both must reject, so the one with the larger p speaks for them."""
    statistic = np.where(above.pvalue >= below.pvalue, above.statistic, below.statistic)
    return {"statistic": statistic, "p": np.maximum(above.pvalue, below.pvalue)}
