"""How often identical methods are called different, and how often intervals cover the truth.

Run it to print the tables in docs/statistics.md.
"""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats

from worldsweep.analysis import Testing, compare, summarise
from worldsweep.analysis.selection import Missing, Selection

# Each shape's sampler, and its true mean.
SHAPES = {
    "normal": (lambda random, size: random.normal(size=size), 0.0),
    "skewed": (lambda random, size: random.lognormal(size=size), np.exp(0.5)),
    "two-peaked": (lambda random, size: random.integers(2, size=size) + random.normal(0, 0.05, size), 0.5),
    "rare failures": (lambda random, size: (random.random(size) > 0.1) + random.normal(0, 0.05, size), 0.9),
}
COUNTS = [(3, 3), (5, 5), (10, 10), (20, 20), (3, 4), (8, 10), (3, 10), (5, 20), (3, 20)]
FEW_TESTS = ("welch",)


def simulated(shape, seeds, conditions, reports, random):
    """Each report is a task of one table."""
    task, condition, _ = np.indices((reports, conditions, seeds)).reshape(3, -1)
    return pd.DataFrame({"task": task, "condition": condition, "score": SHAPES[shape][0](random, len(task))})


def false_verdicts(scores):
    """The share of reports with a false difference, by the verdict and by Welch's test alone."""
    conditions = scores["condition"].nunique()
    # Holm's correction rejects something exactly when the least p is below alpha over the family's size.
    level = Testing().alpha / (conditions * (conditions - 1) / 2)
    table = compare(scores, Testing(alpha=level, correction="none", tests=("welch",)))
    wrong = pd.DataFrame(
        {"verdict": table["verdict"].isin(["higher", "lower"]), "welch": table["p"] <= level}
    )
    return wrong.groupby(table["task"]).any().mean()


def pairs(a, b):
    """From two arrays [reports, seeds]. NaN is a run that failed, and -inf one that diverged."""
    rows = [
        pd.DataFrame(side)
        .stack()
        .rename_axis(["task", "seed"])
        .reset_index(name="score")
        .assign(condition=name)
        for name, side in (("a", a), ("b", b))
    ]
    table = pd.concat(rows, ignore_index=True).astype({"task": str})
    scores = table.dropna().assign(diverged=lambda rows: np.isinf(rows["score"]))
    failed = [
        (name, task, seed)
        for name, side in (("a", a), ("b", b))
        for task, seed in np.argwhere(np.isnan(side)).tolist()
    ]
    Selection(tuple(Missing(name, str(task), seed, True) for name, task, seed in failed)).mark(scores)
    return scores


def verdicts(a, b, margin=None):
    """The share of reports with each verdict. Each report is its own family."""
    table = compare(pairs(a, b), Testing(correction="none", tests=FEW_TESTS, margin=margin))
    return Counter(table[table["decides"]]["verdict"].value_counts().div(len(a)).to_dict())


def differences(a, b):
    found = verdicts(a, b)
    return found["higher"] + found["lower"]


def with_unequal(case, counts, reports, random):
    """Two methods that are identical, or normal with equal means."""
    a, b = (SHAPES.get(case, SHAPES["normal"])[0](random, (reports, seeds)) for seeds in counts)
    if case == "some diverge":
        a, b = (np.where(random.random(side.shape) < 0.1, -np.inf, side) for side in (a, b))
    if case == "the worst of one fail":
        b = np.where(b < 0, np.nan, b)
    return differences(a * SPREADS.get(case, 1), b)


SPREADS = {"spreads 4:1": 4, "spreads 2:1": 2, "spreads 1:4": 0.25}
CASES = [*SHAPES, *SPREADS, "some diverge", "the worst of one fail"]


def equivalence(case, seeds, reports, random):
    """How often each claim is made, at a margin of 0.1, and whether each is true."""
    a, b = 1 + random.normal(0, 0.05, (2, reports, seeds))
    b = {"identical": b, "a margin apart": b - 0.1, "one fails in 10%": b - (random.random(b.shape) < 0.1)}[
        case
    ]
    found = verdicts(a, b, margin=0.1)
    return found["equivalent"], found["typically equivalent"]


def coverage(scores, shape):
    """Of the intervals of a mean, and of a difference."""
    means, differences = summarise(scores), compare(scores, Testing(tests=("welch",)))
    return [
        ((rows.ci_low <= truth) & (truth <= rows.ci_high)).mean()
        for rows, truth in [(means, SHAPES[shape][1]), (differences, 0)]
    ]


def main():
    random = np.random.default_rng(0)
    print(
        "| scores | seeds | 2 conditions | 3 | 5 | 8 | Welch alone, worst | mean covered | "
        "difference covered |"
    )
    print("| --- |" + " --: |" * 8)
    for shape in SHAPES:
        for seeds in (3, 5, 10, 20):
            rates = pd.DataFrame(
                sum(false_verdicts(simulated(shape, seeds, conditions, 2000, random)) for _ in range(5)) / 5
                for conditions in (2, 3, 5, 8)
            )
            row = [
                *rates["verdict"],
                rates["welch"].max(),
                *coverage(simulated(shape, seeds, 2, 10_000, random), shape),
            ]
            print(
                f"| {shape} | {seeds} | " + " | ".join(f"{100 * share:.1f}" for share in row) + " |",
                flush=True,
            )
    print("\n| scores | " + " | ".join("{}:{}".format(*each) for each in COUNTS) + " |")
    for case in CASES:
        show(case, [np.mean([with_unequal(case, each, 5000, random) for _ in range(2)]) for each in COUNTS])
    print("\nEquivalent, and typically equivalent, with 5, 10, 30 and 100 seeds")
    for case in ("identical", "a margin apart", "one fails in 10%"):
        show(
            case, [share for seeds in (5, 10, 30, 100) for share in equivalence(case, seeds, 10_000, random)]
        )
    print("\nPower with 3, 5, 10 and 20 seeds; and that of Welch's test alone")
    for effect in (0.5, 1, 2, 4):
        draws = [random.normal(size=(2, 10_000, seeds)) for seeds in (3, 5, 10, 20)]
        welch = [stats.ttest_ind(a + effect, b, axis=1, equal_var=False).pvalue <= 0.05 for a, b in draws]
        show(effect, [differences(a + effect, b) for a, b in draws] + [each.mean() for each in welch])


def show(name, shares):
    print(f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    main()
