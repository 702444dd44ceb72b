"""Every pair of conditions over all the tasks that both have: one verdict for a whole benchmark."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from worldsweep.analysis.options import ALL, Contrast, Testing
from worldsweep.analysis.results import ReportError, Standing, plain_tasks
from worldsweep.analysis.selection import grouped
from worldsweep.analysis.stats import cautions
from worldsweep.analysis.stats.comparisons import COLUMNS, NO_VARIANCE, OUT_OF_REACH, sequential_columns
from worldsweep.analysis.stats.corrections import adjust
from worldsweep.analysis.stats.design import Design, pairs_of
from worldsweep.analysis.stats.stratified import Stratum, paired_test, stratified_test
from worldsweep.analysis.stats.summary import Floats


def compare_across_tasks(
    scores: pd.DataFrame, testing: Testing | None = None, standing: Standing | None = None
) -> pd.DataFrame:
    """A row for each pair, with `compare`'s columns and `tasks`. It is empty if no pair shares two tasks.

    The pairs are those that a `standing` or `testing.primary` has on the task `all`, or else all of them.
    """
    return across_tasks(Design(scores, testing), standing)


def across_tasks(design: Design, standing: Standing | None = None) -> pd.DataFrame:
    testing, selection, columns = design.testing, design.selection, [*COLUMNS, "tasks"]
    if standing and standing.tasks:
        return _as_decided(standing).reindex(columns=columns)
    tasks = plain_tasks([*design.scores["task"].unique(), *(each.task for each in selection.missing)])
    group_of = selection.sharing_runs(tasks) if design.by_seed else {}
    declared = [each for each in testing.primary if each.task == ALL]
    contrasts = declared or [Contrast(ALL, *pair) for pair in pairs_of(design.conditions, testing.baseline)]
    held = {name: [task for task in tasks if task in own] for name, own in design.runs.items()}
    shared = {
        each: [
            task
            for task in held.get(each.a, ())
            if task in design.runs.get(each.b, ()) and all(_samples(design, each, task))
        ]
        for each in contrasts
    }
    if absent := [each for each in declared if not shared[each]]:
        raise ReportError(
            "a primary comparison needs a task with scores of {} and {}".format(*absent[0].names())
        )
    if not declared and all(len(own) < 2 for own in shared.values()):
        return pd.DataFrame(columns=columns)
    table = pd.DataFrame(
        _row(each, *_strata(design, each, grouped(own, group_of))) for each, own in shared.items() if own
    )
    _judge(table, testing, selection.looks)
    return table.reindex(columns=columns)


def _as_decided(standing: Standing) -> pd.DataFrame:
    """On the seeds that each pair had, with the sequential test's verdict."""
    starts = np.cumsum([len(group) for group in standing.tasks])[:-1]
    table = pd.DataFrame(
        _row(each, list(zip(np.hsplit(own.a, starts), np.hsplit(own.b, starts), strict=True)), own.paired)
        for each, own in standing.pairs.items()
    )
    verdicts = [*map(standing.verdict, standing.pairs)]
    return table.assign(**sequential_columns(standing, [*standing.pairs]), verdict=verdicts, withheld_for="")


def _samples(design: Design, contrast: Contrast, task: str) -> list[dict[Any, float]]:
    """Each side's scores on the task, by seed."""
    return [design.runs.get(name, {}).get(own, {}) for own, name in contrast._replace(task=task).samples()]


def _strata(design: Design, contrast: Contrast, groups: list[list[str]]) -> tuple[list[Stratum], bool]:
    """And whether they are paired, in which case they hold only the seeds that both sides have."""

    def seeds_of(tasks: Iterable[dict[Any, float]]) -> list[Any]:
        return [*dict.fromkeys(chain(*tasks))]

    def runs(tasks: Sequence[dict[Any, float]], seeds: list[Any]) -> Floats:
        return np.array([[task.get(seed, np.nan) for task in tasks] for seed in seeds])

    sides = [[*zip(*(_samples(design, contrast, task) for task in group), strict=True)] for group in groups]
    if design.pairs_runs(contrast):
        common = [[seed for seed in seeds_of(a) if any(seed in task for task in b)] for a, b in sides]
        if all(common):
            return [(runs(a, own), runs(b, own)) for (a, b), own in zip(sides, common, strict=True)], True
    return [(runs(a, seeds_of(a)), runs(b, seeds_of(b))) for a, b in sides], False


def _row(contrast: Contrast, strata: list[Stratum], is_paired: bool) -> dict[str, Any]:
    a, b = contrast.names()
    row = {"task": ALL, "a": a, "b": b, "test": "stratified", "primary": True, "decides": True}
    return row | {"paired": is_paired} | _test(strata, is_paired)


def _test(strata: list[Stratum], is_paired: bool) -> dict[str, Any]:
    """Of the runs that have all their scores; and again with the others counted against the winner."""
    test, whole = paired_test if is_paired else stratified_test, []
    for a, b in strata:
        of_a, of_b = ~np.isnan(a).any(1), ~np.isnan(b).any(1)
        if is_paired:
            of_a = of_b = of_a & of_b
        if of_a.any() and of_b.any():
            whole.append((a[of_a], b[of_b]))
    n, m = (sum(len(sides[side]) for sides in whole) for side in (0, 1))
    missing_a, missing_b = (sum(np.isnan(sides[side]).any(1).sum() for sides in strata) for side in (0, 1))
    row: dict[str, Any] = {"n_a": n, "n_b": m, "missing_a": missing_a, "missing_b": missing_b}
    row["tasks"] = sum(a.shape[1] for a, _ in whole)
    if not whole:
        return row | {"note": "no task has scores of both"}
    found = test(whole)
    row |= found._asdict() | {"statistic": found.probability_of_improvement, cautions.MISSING: 0.0}
    if missing_a or missing_b:
        sign = 1 if found.probability_of_improvement > 0.5 else -1
        worst = test(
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
