"""How often identical methods are called different, and how often intervals cover the truth.

Run it to print the table in docs/statistics.md.
"""

import numpy as np
import pandas as pd

from worldsweep.analysis import Testing, compare, summarise

# Each shape's sampler, and its true mean.
SHAPES = {
    "normal": (lambda random, size: random.normal(size=size), 0.0),
    "skewed": (lambda random, size: random.lognormal(size=size), np.exp(0.5)),
    "two-peaked": (lambda random, size: random.integers(2, size=size) + random.normal(0, 0.05, size), 0.5),
}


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


if __name__ == "__main__":
    main()
