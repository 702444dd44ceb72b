"""A permutation test of one pair that may stop after any batch: AdaStop's (Mathieu et al. 2023)."""

import math
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy import stats

from worldsweep.analysis.summary import Floats

# Of the level, by the last of several looks. The rest allows for the permutations being a sample.
SPENT = 0.9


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


def sequential(a: Floats, b: Floats, looks: int, levels: Floats, resamples: int) -> list[tuple[float, float]]:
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
        scores = np.hstack([a[:look], b[:look]]).ravel()
        scores = stats.rankdata(scores) if np.isinf(scores).any() else scores  # a diverged run ranks last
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
