"""Every pair of conditions over all the tasks that both have: one verdict for a whole benchmark."""

from typing import Any

import numpy as np
import pandas as pd

from worldsweep.analysis.options import Testing
from worldsweep.analysis.results import plain_tasks
from worldsweep.analysis.selection import Missing, Selection, tested_after_training
from worldsweep.analysis.stats import cautions
from worldsweep.analysis.stats.comparisons import COLUMNS, NO_VARIANCE, OUT_OF_REACH, check, pairs_of
from worldsweep.analysis.stats.corrections import adjust
from worldsweep.analysis.stats.stratified import Stratum, stratified_test
from worldsweep.analysis.stats.summary import tidy

ALL = "all"

Scores = dict[str, dict[Any, float]]
"""One condition's, by task and seed. A run that diverged is -inf, and one that is missing NaN."""


def compare_across_tasks(scores: pd.DataFrame, testing: Testing | None = None) -> pd.DataFrame:
    """A row for each pair, with `compare`'s columns and `tasks`. It is empty if no pair shares two tasks."""
    testing = testing or Testing()
    scores, selection = tidy(scores), Selection.of(scores)
    check(scores, testing)
    tasks = plain_tasks([*scores["task"].unique(), *(each.task for each in selection.missing)])
    by_seed = "seed" in scores and "episode" not in scores
    groups = (*selection.shared, *tested_after_training(tasks)) if by_seed else ()
    group_of = {task: group for group in reversed(groups) for task in group}
    own = _by_condition(scores, selection.missing, by_seed)
    pairs = [
        (a, b, shared)
        for a, b in pairs_of(scores["condition"].unique(), testing.baseline)
        if (shared := [task for task in tasks if task in own[a] and task in own[b]])
    ]
    if all(len(shared) < 2 for _, _, shared in pairs):
        return pd.DataFrame(columns=[*COLUMNS, "tasks"])
    table = pd.DataFrame(
        {"a": a, "b": b} | _test(_strata(own[a], own[b], shared, group_of)) for a, b, shared in pairs
    ).assign(task=ALL, test="stratified", primary=True, decides=True)
    _judge(table, testing, selection.looks)
    return table.reindex(columns=[*COLUMNS, "tasks"])


def _by_condition(scores: pd.DataFrame, missing: tuple[Missing, ...], by_seed: bool) -> dict[str, Scores]:
    seeds = scores["seed"] if by_seed else range(len(scores))
    values = scores["score"].mask(scores["diverged"], -np.inf)
    found: dict[str, Scores] = {}
    for condition, task, seed, score in [
        *zip(scores["condition"], scores["task"], seeds, values, strict=True),
        *((*each[:3], np.nan) for each in missing),
    ]:
        found.setdefault(condition, {}).setdefault(task, {}).setdefault(seed, score)
    return found


def _strata(a: Scores, b: Scores, tasks: list[str], group_of: dict[str, tuple[str, ...]]) -> list[Stratum]:
    def runs(scores: Scores, tasks: list[str]) -> Any:
        seeds = dict.fromkeys(seed for task in tasks for seed in scores[task])
        return np.array([[scores[task].get(seed, np.nan) for task in tasks] for seed in seeds])

    groups: dict[object, list[str]] = {}
    for task in tasks:
        groups.setdefault(group_of.get(task, task), []).append(task)
    return [(runs(a, group), runs(b, group)) for group in groups.values()]


def _test(strata: list[Stratum]) -> dict[str, Any]:
    """Of the runs that have all their scores; and again with the others counted against the winner."""
    whole = [(a[~np.isnan(a).any(1)], b[~np.isnan(b).any(1)]) for a, b in strata]
    n, m = (sum(len(sides[side]) for sides in whole) for side in (0, 1))
    missing_a, missing_b = (
        sum(len(sides[side]) for sides in strata) - own for side, own in enumerate((n, m))
    )
    row: dict[str, Any] = {"n_a": n, "n_b": m, "missing_a": missing_a, "missing_b": missing_b}
    whole = [(a, b) for a, b in whole if len(a) and len(b)]
    row["tasks"] = sum(a.shape[1] for a, _ in whole)
    if not whole:
        return row | {"note": "no task has scores of both"}
    found = stratified_test(whole)
    row |= found._asdict() | {"statistic": found.probability_of_improvement, cautions.MISSING: 0.0}
    if missing_a or missing_b:
        sign = 1 if found.probability_of_improvement > 0.5 else -1
        worst = stratified_test(
            [
                (np.where(np.isnan(a), -sign * np.inf, a), np.where(np.isnan(b), sign * np.inf, b))
                for a, b in strata
            ]
        )
        row[cautions.MISSING] = worst.p if sign * (worst.probability_of_improvement - 0.5) > 0 else 1.0
    return row | {cautions.SPREADS: found.p_studentised, "note": NO_VARIANCE if np.isnan(found.p) else ""}


def _judge(table: pd.DataFrame, testing: Testing, looks: int) -> None:
    found = table.reindex(columns=["p", "smallest_p", "statistic", cautions.MISSING, cautions.SPREADS])
    p, floors = found["p"], found[[cautions.MISSING, cautions.SPREADS]].fillna(0)
    floored, cause = cautions.raised(p, floors, looks)
    table["p_adjusted"] = adjust(p, table["primary"], testing.correction)
    table["p_verdict"] = adjust(floored, table["primary"], testing.correction)
    significant, holds = (table[column] <= testing.alpha for column in ("p_adjusted", "p_verdict"))
    family = 1 if testing.correction == "none" else p.count()
    table.loc[(found["smallest_p"] * family > testing.alpha) & p.notna() & ~significant, "note"] = (
        OUT_OF_REACH
    )
    table["withheld_for"] = cause.where(significant & ~holds, "")
    table["verdict"] = np.select(
        [p.isna(), holds & (found["statistic"] > 0.5), holds], ["untested", "higher", "lower"], "undecided"
    )
