"""A permutation test of one pair that may stop after any batch: AdaStop's (Mathieu et al. 2023).

The scores of each side are [batches, seeds], or across tasks [batches, seeds, tasks].
"""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from worldsweep.analysis.stats import cautions, paired, two_sample
from worldsweep.analysis.stats.stratified import stratified_test
from worldsweep.analysis.stats.summary import Floats

# Of the level, by the last of several looks. The rest allows for the permutations being a sample.
SPENT = 0.9
# Pocock's boundary for 2 to 10 looks at 0.05 is about the level over the looks to this power.
POCOCK = 0.7

Course = list[tuple[float, float]]
"""After each batch, a p-value and the statistic."""


class Layout(NamedTuple):
    """Which scores may change sides, and which must do so together."""

    paired: bool = False  # then a run may only change places with its partner
    groups: tuple[int, ...] = ()  # across tasks, how many of them in turn share their runs

    def deals(self, batch: int) -> int:
        """The ways of dealing one batch of one group."""
        return 2**batch if self.paired else math.comb(2 * batch, batch)

    def split(self, scores: Floats) -> list[Floats]:
        """By group, along the last axis."""
        return np.split(scores, np.cumsum(self.groups)[:-1], axis=-1)


UNPAIRED = Layout()


@lru_cache(4)
def _signs(batch: int, looks: int, resamples: int, is_paired: bool) -> Floats:
    """Each row deals every batch's scores anew to a (+1) and b (−1). The first leaves them where they are."""
    random, halves = np.random.default_rng(0), np.repeat([1.0, -1.0], batch)
    splits = Layout(is_paired).deals(batch)
    if splits > resamples and is_paired:
        rows = np.tile(random.choice([1.0, -1.0], (resamples - 1, looks, batch)), 2) * halves
    elif splits > resamples:
        rows = random.permuted(np.tile(halves, (resamples - 1, looks, 1)), axis=2)
    else:  # every split equally often, so that the first look is exact
        if is_paired:
            every = np.tile(np.array(list(product([1.0, -1.0], repeat=batch))), 2) * halves
        else:
            every = np.full((splits, 2 * batch), -1.0)
            np.put_along_axis(every, np.array(list(combinations(range(2 * batch), batch))), 1, axis=1)
        numbers = np.arange(1, math.ceil(resamples / splits) * splits) % splits
        rows = every[random.permuted(np.tile(numbers[:, None], looks), axis=0)]
    return np.concatenate([np.tile(halves, (1, looks, 1)), rows]).reshape(-1, looks * 2 * batch)


def sequential(
    a: Floats, b: Floats, looks: int, levels: Floats, resamples: int, layout: Layout = UNPAIRED
) -> Course:
    """After each batch of `a` and `b`, of at most `looks`: a p-value, and the statistic.

    At any level, the test spends a share at each look, on the most extreme permutations that earlier
    looks left. It rejects when the scores as they fell are among those. p is the least of the ascending
    `levels` from which on all have rejected; so the chance that it ever falls to a level is at most that
    level.
    """
    signs, found = _signs(a.shape[1], looks, resamples, layout.paired), []
    # Each further group takes the deals in an order of its own, and so is dealt apart from the others.
    random = np.random.default_rng(1)
    orders = [np.r_[0, 1 + random.permutation(len(signs) - 1)] for _ in layout.groups[1:]]
    shares = np.linspace(1 / looks, SPENT, looks)
    spent = np.zeros((len(levels), len(signs)), bool)
    for look in range(1, len(a) + 1):
        scores = _so_far(a, b, look, layout).reshape(2 * look * a.shape[1], -1)
        first, *others = (scores - scores.mean(0)).T @ signs[:, : len(scores)].T / (len(scores) / 2)
        differences = sum((each[rows] for each, rows in zip(others, orders, strict=True)), first)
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


def _so_far(a: Floats, b: Floats, look: int, layout: Layout) -> Floats:
    """[batches, seeds of a and then of b], and across tasks a last axis of groups.

    Once a run has diverged they are ranks, and it is last. Across tasks they are ranks from the start, so
    scaled that their difference in means is the probability of improvement less a half.
    """
    a, b = a[:look], b[:look]
    scores = np.hstack([a, b])
    if not layout.groups:
        return stats.rankdata(scores).reshape(scores.shape) if np.isinf(scores).any() else scores
    if layout.paired:
        ranks = np.hstack([*stats.rankdata([a, b], axis=0)]) / 2
    else:
        runs = scores.reshape(-1, scores.shape[2])
        ranks = stats.rankdata(runs, axis=0).reshape(scores.shape) / len(runs)
    return np.stack([each.sum(-1) for each in layout.split(ranks)], -1) / scores.shape[2]


def with_welch(
    test: Callable[[Floats, Floats], Course], looks: int, layout: Layout, a: Floats, b: Floats
) -> Course:
    """Welch's test must agree, since permutations take a difference of spread for a difference of means.

    Across tasks it is Brunner and Munzel's, which is Welch's test for ranks.
    """
    course, least = [], 1.0
    for look, (p, statistic) in enumerate(test(a, b), 1):
        if p < least:
            least = min(least, float(np.fmax(p, _welch(a[:look], b[:look], layout) * looks**POCOCK)))
        course.append((least, statistic))
    return course


def _welch(a: Floats, b: Floats, layout: Layout) -> float:
    if layout.groups:
        of_a, of_b = (layout.split(np.vstack([*side])) for side in (a, b))
        return stratified_test(list(zip(of_a, of_b, strict=True))).p_studentised
    first, second = (side.ravel() for side in np.hsplit(_so_far(a, b, len(a), layout), 2))
    spreads = np.array([first.var(ddof=1), second.var(ddof=1)]) / len(first)
    if not spreads.any():
        return math.nan
    df = spreads.sum() ** 2 / np.square(spreads).sum() * (len(first) - 1)
    return 2 * special.stdtr(df, -abs(first.mean() - second.mean()) / np.sqrt(spreads.sum()))


def equivalence(a: Floats, b: Floats, looks: int, margin: float, layout: Layout) -> list[float]:
    """After each batch, the p of the typical runs' being within `margin`: a report's tests at Pocock's level.

    Across tasks, a seed's score is its mean over them. A run that failed or diverged rules out equivalence.
    """
    found = []
    for look in range(1, len(a) + 1):
        x, y = (side[:look].reshape(1, look * side.shape[1], -1).mean(2) for side in (a, b))
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # of scores that do not vary
            if not np.isfinite([x, y]).all():
                p = np.ones(1)
            elif layout.paired:
                p = np.maximum(
                    paired.equivalence(x - y, margin)["p"], paired.equivalent_in_the_median(x - y, margin)
                )
            else:
                p = np.maximum(
                    two_sample.equivalence(x, y, margin)["p"], cautions.equivalent_in_the_median(x, y, margin)
                )
        found.append(float(np.fmin(p.item() * looks**POCOCK, 1)))
    return found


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
