"""How often `worldsweep decide` calls identical methods different, and how many seeds it takes.

Run it to print the tables in docs/statistics.md.
"""

from itertools import combinations

import numpy as np
from error_rates import SHAPES

from worldsweep.analysis.stats.decisions import Rules, judge

RULES = Rules(batch=5, budget=30, alpha=0.05, first_seed=0)


def study(shape, means, random):
    """Whether any verdict is false, whether all real differences are found, and a condition's mean seeds."""
    draw = SHAPES.get(shape, SHAPES["normal"])[0]
    scores = [mean + draw(random, (RULES.looks, RULES.batch)) for mean in means]
    if shape == "spreads 10:1":
        scores[0] *= 10
    if shape == "the worst of one fail":
        scores[0][scores[0] < 0] = np.nan
    pairs = list(combinations(range(len(means)), 2))
    outcomes = dict(zip(pairs, judge(RULES, [(scores[a], scores[b]) for a, b in pairs])[1], strict=True))
    found = {
        pair: np.sign(each.statistic) * (each.p_adjusted <= RULES.alpha) for pair, each in outcomes.items()
    }
    truth = {(a, b): np.sign(means[a] - means[b]) for a, b in pairs}
    looks = [max(each.looks for pair, each in outcomes.items() if one in pair) for one in range(len(means))]
    return (
        any(found[pair] not in (0, truth[pair]) for pair in pairs),
        all(found[pair] == truth[pair] for pair in pairs if truth[pair]),
        RULES.batch * np.mean(looks),
    )


def rates(shape, means, studies, random):
    return np.mean([study(shape, means, random) for _ in range(studies)], 0)


def main():
    random = np.random.default_rng(0)
    for shape in [*SHAPES, "spreads 10:1", "the worst of one fail"]:
        cells = [
            rates(shape, means, count, random)[0]
            for means, count in [([0, 0], 4000), ([0, 0, 0], 1000), ([0, 0, 9], 1000)]
        ]
        print(f"| {shape} | " + " | ".join(f"{100 * share:.1f}" for share in cells) + " |", flush=True)
    for effect in (0.5, 0.8, 1.2, 1.5, 2, 3):
        cells = [rates("normal", means, 300, random) for means in ([0, effect], [0, effect, 2 * effect])]
        print(
            f"| {effect} | "
            + " | ".join(f"{100 * found:.0f} | {seeds:.1f}" for _, found, seeds in cells)
            + " |",
            flush=True,
        )


if __name__ == "__main__":
    main()
