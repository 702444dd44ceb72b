"""How often identical methods get a paired verdict, on one task and across tasks.

Run it to print the table in docs/statistics.md.
"""

import numpy as np
import pandas as pd
from error_rates import show
from scipy import stats

from worldsweep.analysis import Testing, compare, compare_across_tasks
from worldsweep.analysis.selection import Missing, Selection

DESIGNS = [(3, 1), (5, 1), (10, 1), (3, 2), (3, 6), (3, 26), (5, 2), (5, 6), (5, 26)]  # seeds and tasks
# Each case, and how the scores of one seed correlate before they take its shape.
CASES = [
    ("normal", 0),
    ("normal", 0.8),
    ("skewed", 0.8),
    ("two-peaked", 0),
    ("two-peaked", 0.8),
    ("spreads 4:1", 0.8),
    ("the worst of one fail", 0.8),
    ("shared runs", 0.8),
]


def drawn(case, size, random, correlation, shared=False):
    """Scores [reports, 2, tasks, seeds] of two methods with equal means."""
    reports, _, tasks, seeds = size
    own = random.normal(size=size)
    if shared:
        own = (own + 2 * random.normal(size=(reports, 2, 1, seeds))) / 5**0.5
    scores = (
        correlation**0.5 * random.normal(size=(reports, 1, tasks, seeds)) + (1 - correlation) ** 0.5 * own
    )
    return shaped(case, scores, random)


def shaped(case, scores, random):
    if case == "two-peaked":
        return (scores > 0) + random.normal(0, 0.05, scores.shape)
    scores[:, 0] *= 4 if case == "spreads 4:1" else 1
    return np.exp(scores) if case == "skewed" else scores


def verdicts(case, correlation, seeds, tasks, reports, random, lead=0.0, paired=True):
    """A row for each report. On one task a report is a task, and on several a pair of conditions."""
    found, count = [], 20 if tasks > 1 else reports
    for _ in range(reports // count):
        scores = drawn(case, (count, 2, tasks, seeds), random, correlation, case == "shared runs")
        scores[:, 0] += lead
        report, side, task, seed = np.indices(scores.shape).reshape(4, -1)
        condition = 2 * report * (tasks > 1) + side
        table = pd.DataFrame(
            {"condition": condition, "task": tasks * report + task, "seed": seed, "score": scores.ravel()}
        ).astype({"condition": str, "task": str})
        failed = (case == "the worst of one fail") & (side == 1) & (table["score"] < -1)
        missing = tuple(Missing(*each[:3], True) for each in table[failed].to_numpy().tolist())
        shared = np.arange(count * tasks).astype(str).reshape(count, tasks).tolist()
        Selection(missing, shared=tuple(shared) * (case == "shared runs")).mark(table := table[~failed])
        testing = Testing(correction="none", tests=("welch",), paired=paired)
        found.append((compare_across_tasks if tasks > 1 else compare)(table, testing).query("decides"))
    return pd.concat(found)


def differences(*arguments, **options):
    return verdicts(*arguments, **options)["verdict"].isin(["higher", "lower"]).mean()


def in_families(case, correlation, seeds, conditions, reports, random):
    """On one task. Holm's correction finds something exactly when the least p is below its first level."""
    own = random.normal(size=(reports, conditions, seeds))
    scores = correlation**0.5 * random.normal(size=(reports, 1, seeds)) + (1 - correlation) ** 0.5 * own
    task, condition, seed = np.indices(own.shape).reshape(3, -1)
    table = pd.DataFrame(
        {"task": task, "condition": condition, "seed": seed, "score": shaped(case, scores, random).ravel()}
    )
    level = Testing().alpha / (conditions * (conditions - 1) / 2)
    rows = compare(table, Testing(alpha=level, correction="none", tests=("welch",), paired=True))
    return rows["verdict"].isin(["higher", "lower"]).groupby(rows["task"]).any().mean()


def main():
    random = np.random.default_rng(0)
    designs = [(seeds, tasks, 2000 if tasks > 1 else 10_000) for seeds, tasks in DESIGNS]
    for case in CASES:
        show(case, [differences(*case, *design, random) for design in designs])
    found = [verdicts("normal", 0.8, *design, random, lead=1.0) for design in designs]
    show("found", [(each["verdict"] == "higher").mean() for each in found])
    show("unpaired", [differences("normal", 0.8, *design, random, 1.0, paired=False) for design in designs])
    truths = [stats.norm.cdf(1 / 0.4**0.5) if tasks > 1 else 1 for _, tasks in DESIGNS]
    covered = (
        each["ci_low"].le(truth) & each["ci_high"].ge(truth)
        for each, truth in zip(found, truths, strict=True)
    )
    show("covered", [each.mean() for each in covered])
    for case in CASES[:6]:
        show(case, [in_families(*case, seeds, count, 4000, random) for seeds in (5, 10) for count in (3, 5)])


if __name__ == "__main__":
    main()
