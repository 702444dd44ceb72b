"""How often identical methods get a verdict across tasks, and how often its interval covers the truth.

Run it to print the table in docs/statistics.md.
"""

import numpy as np
import pandas as pd
from error_rates import SHAPES, show
from scipy import stats

from worldsweep.analysis import Testing, compare_across_tasks
from worldsweep.analysis.selection import Missing, Selection

DESIGNS = [(3, 2), (3, 6), (3, 26), (5, 2), (5, 6), (5, 26)]  # seeds and tasks
CASES = ["normal", "two-peaked", "spreads 4:1", "the worst of one fail", "shared runs"]


def simulated(case, seeds, tasks, reports, random, lead=0.0):
    """Each report is a pair of conditions with tasks of its own."""
    scores = SHAPES.get(case, SHAPES["normal"])[0](random, (reports, 2, tasks, seeds))
    if case == "shared runs":
        scores += 2 * random.normal(size=(reports, 2, 1, seeds))
    scores[:, 0] *= 4 if case == "spreads 4:1" else 1
    scores[:, 0] += lead
    report, side, task, seed = np.indices(scores.shape).reshape(4, -1)
    table = pd.DataFrame(
        {"condition": 2 * report + side, "task": tasks * report + task, "seed": seed, "score": scores.ravel()}
    ).astype({"condition": str, "task": str})
    failed = (case == "the worst of one fail") & (side == 1) & (table["score"] < -1)
    missing = [Missing(*each[:3], True) for each in table[failed].to_numpy().tolist()]
    shared = np.arange(reports * tasks).astype(str).reshape(reports, tasks).tolist()
    table = table[~failed]
    Selection(tuple(missing), shared=tuple(shared) if case == "shared runs" else ()).mark(table)
    return table


def outcomes(case, seeds, tasks, reports, random, lead=0.0):
    tables = (simulated(case, seeds, tasks, 20, random, lead) for _ in range(reports // 20))
    return pd.concat(compare_across_tasks(table, Testing(correction="none")) for table in tables)


def differences(*arguments):
    return outcomes(*arguments)["verdict"].isin(["higher", "lower"]).mean()


def main(reports=2000):
    random = np.random.default_rng(0)
    for case in CASES:
        show(case, [differences(case, *design, reports, random) for design in DESIGNS])
    found = [outcomes("normal", *design, reports, random, lead=1.0) for design in DESIGNS]
    truth = stats.norm.cdf(0.5**0.5)
    show("found", [(each["verdict"] == "higher").mean() for each in found])
    show("covered", [((each["ci_low"] <= truth) & (truth <= each["ci_high"])).mean() for each in found])


if __name__ == "__main__":
    main()
