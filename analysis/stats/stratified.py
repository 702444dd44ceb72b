"""The stratified Mann-Whitney test: do one method's runs tend to beat the other's on the same task?"""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from worldsweep.analysis.stats.summary import CONFIDENCE, Floats
from worldsweep.analysis.stats.two_sample import splits

# Past either, there are so many runs that the statistic is taken to be normal.
MOST_EXACT_VALUES, MOST_EXACT_RUNS = 10_000, 20

Stratum = tuple[Floats, Floats]
"""The scores [runs, tasks] of each method on tasks that share their runs, and so are permuted together."""


class Stratified(NamedTuple):
    probability_of_improvement: float  # the mean over tasks
    ci_low: float
    ci_high: float
    p: float
    smallest_p: float
    p_studentised: float  # by Brunner and Munzel's variance, which allows for unequal spreads
    method: str


def stratified_test(strata: list[Stratum]) -> Stratified:
    """A diverged run is -inf. If all scores are tied, there is no p."""
    tasks = sum(a.shape[1] for a, _ in strata)
    ranks = [_wins(np.vstack(sides), np.vstack(sides)) for sides in strata]
    wins, null_variance, variance, for_df = 0.0, 0.0, 0.0, 0.0
    for (a, b), pooled in zip(strata, ranks, strict=True):
        n, m = len(a), len(b)
        of_a, of_b = _wins(a, b) / m, _wins(b, a) / n
        wins += of_a.mean()
        null_variance += (own := pooled.var(ddof=1) / (n * m * (n + m)))
        if min(n, m) == 1:  # one run shows no spread
            variance += own
            continue
        for side in (of_a, of_b):
            variance += (part := side.var(ddof=1) / len(side))
            for_df += part**2 / (len(side) - 1)
    share, lead = wins / tasks, abs(wins - tasks / 2)
    smallest = 2 * math.prod(1 / splits(len(a), len(b)) for a, b in strata)
    if not null_variance:
        return Stratified(share, math.nan, math.nan, math.nan, smallest, math.nan, "")

    studentised = float(not lead)
    if variance:
        studentised = 2 * special.stdtr(variance**2 / for_df if for_df else math.inf, -lead / variance**0.5)
    p, method = _exact_p([len(a) for a, _ in strata], ranks), "exact"
    if p is None:
        p, method = 2 * special.ndtr(-lead / null_variance**0.5), "normal approximation"
    # The larger of the two variances, each as it would be at a probability of one half.
    widest = max(null_variance, variance / (4 * share * (1 - share)) if 0 < share < 1 else 0) / tasks**2
    return Stratified(share, *_wilson(share, 1 / (4 * widest)), p, smallest, studentised, method)


def paired_test(strata: list[Stratum]) -> Stratified:
    """Each run meets only the one in its row, which has its seed. On single tasks that is the sign test."""
    leads = np.concatenate([(a > b).sum(1) - (a < b).sum(1) for a, b in strata])
    games = sum(a.size for a, _ in strata)
    share, smallest = 0.5 + leads.sum() / (2 * games), 2 * 0.5 ** len(leads)
    if not leads.any():
        return Stratified(share, math.nan, math.nan, math.nan, smallest, math.nan, "")
    chances = np.ones(1)  # of each sum of the leads that fall to the first method, if each is a coin toss
    for size, count in zip(*np.unique(np.abs(leads[leads != 0]), return_counts=True), strict=True):
        spaced = np.zeros(size * count + 1)
        spaced[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, spaced)
    p = _two_sided(chances, leads[leads > 0].sum())
    return Stratified(share, *_wilson(share, games**2 / np.square(leads).sum()), p, smallest, 0.0, "exact")


def _two_sided(chances: Floats, observed: int) -> float:
    return min(2 * min(chances[: observed + 1].sum(), chances[observed:].sum()), 1)


def _wins(runs: Floats, others: Floats) -> Floats:
    """How many of the others each run beats, summed over the tasks. A tie counts half."""
    total = np.zeros(len(runs))
    for own, ordered in zip(runs.T, np.sort(others, axis=0).T, strict=True):
        total += (ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")) / 2
    return total


def _exact_p(firsts: list[int], ranks: list[Floats]) -> float | None:
    """Over every way of dealing each stratum's runs to the two methods, or None if that is too much work."""
    pairs = [n * (len(pooled) - n) for n, pooled in zip(firsts, ranks, strict=True)]
    unit, values, observed, dealt = math.lcm(*pairs), 0, 0, []
    for n, pooled, count in zip(firsts, ranks, pairs, strict=True):
        whole, weight = np.rint(2 * (pooled - pooled.min())).astype(int).tolist(), unit // count
        ordered = tuple(sorted(whole))
        values += weight * (sum(ordered[-n:]) - sum(ordered[:n]))
        observed += weight * (sum(whole[:n]) - sum(ordered[:n]))
        if values > MOST_EXACT_VALUES or len(whole) > MOST_EXACT_RUNS:
            return None
        dealt.append((ordered, n, weight))
    chances = reduce(np.convolve, (_chances_of_sums(*each) for each in dealt))
    return _two_sided(chances, observed)


@lru_cache(1024)
def _chances_of_sums(ordered: tuple[int, ...], n: int, weight: int) -> Floats:
    """The chance of each sum of `n` of these numbers times `weight`, from the least sum upwards."""
    ways = np.zeros((n + 1, sum(ordered[-n:]) + 1))
    ways[0, 0] = 1
    for number in ordered:
        ways[1:, number:] += ways[:-1, : ways.shape[1] - number].copy()
    counts = ways[n, sum(ordered[:n]) :]
    chances = np.zeros((len(counts) - 1) * weight + 1)
    chances[::weight] = counts / counts.sum()
    return chances


def _wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's interval, which unlike a bootstrap's does not shrink to a point when one side always wins."""
    pull = special.ndtri((1 + CONFIDENCE) / 2) ** 2 / trials
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return max(round(low, 12), 0), min(round(high, 12), 1)
