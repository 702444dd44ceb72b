"""How many seeds an effect needs, and what effect a number of seeds can find."""

from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import elementwise

from worldsweep.analysis.stats.summary import Floats

POWER = 0.8
SEEDS = np.arange(2, 501)


def detectable_effect(n: Any, m: Any, alpha: float, paired: bool = False) -> Floats:
    """The smallest effect size that a two-sided t test of `n` against `m` seeds finds with power 0.8.

    If they are paired, an effect size is the mean of the differences over their standard deviation.
    """
    n, m = np.asarray(n, dtype=float), np.asarray(m, dtype=float)
    df, variance = (n - 1, 1 / n) if paired else (n + m - 2, 1 / n + 1 / m)
    critical = stats.t.isf(alpha / 2, df)

    def shortfall(shift: Any, critical: Any, df: Any) -> Any:
        return stats.nct.sf(critical, df, shift) + stats.nct.sf(critical, df, -shift) - POWER

    tolerances: Any = {"xrtol": 1e-7}
    root = elementwise.find_root(
        shortfall, (np.zeros_like(df), 1.5 * critical + 2), args=(critical, df), tolerances=tolerances
    )
    return np.where(root.success, root.x, np.inf) * np.sqrt(variance)


def seeds_needed(effect: Any, alpha: float, paired: bool = False) -> Floats:
    """For each condition, for power 0.8 at `effect`. NaN where there is no effect to find."""
    effect = np.asarray(effect, dtype=float)
    effect = np.where(effect > 0, effect, np.nan)
    detectable = _detectable_by_seeds(alpha, paired)
    within = SEEDS[np.searchsorted(-detectable, -effect).clip(max=len(SEEDS) - 1)]
    # Past the table the normal approximation, with Guenther's correction, is right to within one seed.
    z = stats.norm.isf(alpha / 2)
    samples = 1 if paired else 2
    beyond = np.ceil(samples * ((z + stats.norm.ppf(POWER)) / effect) ** 2 + z**2 / (2 * samples))
    return np.where(effect >= detectable[-1], within, beyond)


@cache
def _detectable_by_seeds(alpha: float, paired: bool) -> Floats:
    return detectable_effect(SEEDS, SEEDS, alpha, paired)
