"""How often `worldsweep decide` calls identical methods different, and how many seeds it takes.

Run it to print the tables in docs/statistics.md. With `designs` after it, it prints only the last two.
"""

import sys
from itertools import combinations

import numpy as np
from error_rates import SHAPES, show
from paired_rates import drawn

from worldsweep.analysis.stats.decisions import Rules, judge
from worldsweep.analysis.stats.sequential import Layout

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


# Each one's seeds in a batch, and its layout.
DESIGNS = {
    "paired": (5, Layout(paired=True)),
    "2 tasks": (5, Layout(groups=(1, 1))),
    "6 tasks, batches of 3": (3, Layout(groups=(1,) * 6)),
    "26 tasks, batches of 3": (3, Layout(groups=(1,) * 26)),
    "6 tasks that share their runs": (5, Layout(groups=(6,))),
    "6 tasks, paired, batches of 3": (3, Layout(paired=True, groups=(1,) * 6)),
}
CASES = ["two-peaked", "spreads 4:1"]


def outcomes(design, case, studies, random, lead=0.0, margin=None):
    """Of two conditions with six looks: the shares found different and equivalent, and the mean seeds."""
    batch, layout = DESIGNS.get(design, (5, Layout()))
    rules = Rules(batch=batch, budget=6 * batch, alpha=0.05, first_seed=0, margin=margin)
    tasks, shared = sum(layout.groups) or 1, len(layout.groups) == 1
    found = []
    for scores in drawn(case, (studies, 2, tasks, rules.budget), random, 0.8 * layout.paired, shared):
        a, b = scores.transpose(0, 2, 1).reshape(2, 6, batch, *[tasks] * bool(layout.groups))
        looks, (own,) = judge(rules, [(a + lead, b)], layouts=[layout])
        differs = own.p_adjusted <= rules.alpha
        found.append((differs, own.p_equivalent <= rules.alpha and not differs, looks * batch))
    return np.mean(found, 0)


def designs(studies=600):
    random = np.random.default_rng(0)
    for design in DESIGNS:
        found, _, seeds = outcomes(design, "normal", studies // 5, random, lead=0.5)
        show(design, [*(outcomes(design, case, studies, random)[0] for case in CASES), found, seeds / 100])
    for design in ("one task", "paired", "6 tasks, batches of 3"):
        false = outcomes(design, "normal", studies, random, lead=1, margin=1)[1]
        _, found, seeds = outcomes(design, "normal", studies // 5, random, margin=1)
        show(design, [false, found, seeds / 100])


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
    if "designs" not in sys.argv:
        main()
    designs()
