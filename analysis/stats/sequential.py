"""A permutation test of one pair that may stop after any batch: AdaStop's (Mathieu et al. 2023)."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy import special, stats

from worldsweep.analysis.stats.summary import Floats

# Of the level, by the last of several looks. The rest allows for the permutations being a sample.
SPENT = 0.9
# Pocock's boundary for 2 to 10 looks at 0.05 is about the level over the looks to this power.
POCOCK = 0.7

Course = list[tuple[float, float]]
"""After each batch, a p-value and the statistic."""


@lru_cache(4)
def _signs(batch: int, looks: int, resamples: int) -> Floats:
    """Each row deals every batch's scores anew to a (+1) and b (−1). The first leaves them where they are."""
    random, halves, splits = (
        np.random.default_rng(0),
        np.repeat([1.0, -1.0], batch),
        math.comb(2 * batch, batch),
    )
    if splits > resamples:
        rows = random.permuted(np.tile(halves, (resamples - 1, looks, 1)), axis=2)
    else:  # every split equally often, so that the first look is exact
        every = np.full((splits, 2 * batch), -1.0)
        np.put_along_axis(every, np.array(list(combinations(range(2 * batch), batch))), 1, axis=1)
        numbers = np.arange(1, math.ceil(resamples / splits) * splits) % splits
        rows = every[random.permuted(np.tile(numbers[:, None], looks), axis=0)]
    return np.concatenate([np.tile(halves, (1, looks, 1)), rows]).reshape(-1, looks * 2 * batch)


def sequential(a: Floats, b: Floats, looks: int, levels: Floats, resamples: int) -> Course:
    """After each batch of `a` and `b` [batches, seeds], of at most `looks`: a p-value, and the statistic.

    At any level, the test spends a share at each look, on the most extreme permutations that earlier
    looks left. It rejects when the scores as they fell are among those. p is the least of the ascending
    `levels` from which on all have rejected; so the chance that it ever falls to a level is at most that
    level.
    """
    signs, found = _signs(a.shape[1], looks, resamples), []
    shares = np.linspace(1 / looks, SPENT, looks)
    spent = np.zeros((len(levels), len(signs)), bool)
    for look in range(1, len(a) + 1):
        scores = _so_far(a, b, look).ravel()
        differences = signs[:, : len(scores)] @ (scores - scores.mean()) / a[:look].size
        order = np.argsort(-np.abs(differences))
        apart = -np.diff(np.abs(differences[order]), prepend=np.inf, append=-np.inf) > 1e-9 * np.ptp(scores)
        first_tied = np.maximum.accumulate(np.arange(len(apart)) * apart)
        for level, own in zip(levels, spent, strict=True):
            allowed = int(level * shares[look - 1] * len(signs) + 1e-6)
            left, room = np.flatnonzero(~own[order[:allowed]]), allowed - np.count_nonzero(own)
            own[order[: first_tied[left[room] if room < len(left) else allowed]]] = True
        rejecting = np.logical_and.accumulate(spent[::-1, 0])[::-1]
        found.append((float(levels[rejecting].min(initial=1)), float(differences[0])))
    return found


def _so_far(a: Floats, b: Floats, look: int) -> Floats:
    """[batches, seeds of a and then of b]. Once a run has diverged they are ranks, and it is last."""
    scores = np.hstack([a[:look], b[:look]])
    return stats.rankdata(scores).reshape(scores.shape) if np.isinf(scores).any() else scores


def with_welch(test: Callable[[Floats, Floats], Course], looks: int, a: Floats, b: Floats) -> Course:
    """Welch's test must agree, since permutations take a difference of spread for a difference of means."""
    course, least = [], 1.0
    for look, (p, statistic) in enumerate(test(a, b), 1):
        first, second = (side.ravel() for side in np.hsplit(_so_far(a, b, look), 2))
        spreads = np.array([first.var(ddof=1), second.var(ddof=1)]) / len(first)
        if spreads.any():
            df = spreads.sum() ** 2 / np.square(spreads).sum() * (len(first) - 1)
            welch = 2 * special.stdtr(df, -abs(statistic) / np.sqrt(spreads.sum()))
            p = max(p, float(welch) * looks**POCOCK)
        course.append((least := min(least, p), statistic))
    return course


def whatever_is_missing(test: Callable[[Floats, Floats], Course], a: Floats, b: Floats) -> Course:
    """A side is higher only if it is so with its failed runs (NaN) ranked last, and the other's first."""
    if not np.isnan([a, b]).any():
        return test(a, b)
    courses = []
    for sign in (1, -1):
        course = test(np.where(np.isnan(a), -sign * np.inf, a), np.where(np.isnan(b), sign * np.inf, b))
        first = dict(reversed(course))  # the statistic of the look that gave each p
        courses.append([(p if sign * first[p] > 0 else 1.0, statistic) for p, statistic in course])
    return [min(both) for both in zip(*courses, strict=True)]
