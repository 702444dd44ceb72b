"""Each condition over all tasks at once, as in Agarwal et al. (2021)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from worldsweep.analysis.options import Normalise
from worldsweep.analysis.results import RUN, plain_tasks
from worldsweep.analysis.selection import Selection, grouped
from worldsweep.analysis.stats.summary import CONFIDENCE, Floats, by_seed, iqm, samples, tidy

RESAMPLES, CURVE_RESAMPLES, CURVE_POINTS = 10_000, 1_000, 25
SAME_SCALE_RATIO = 2.0
# Each aggregate's column, and those of its interval.
AGGREGATES = {
    "iqm": ["ci_low", "ci_high"],
    "mean": ["mean_ci_low", "mean_ci_high"],
    "optimality_gap": ["optimality_gap_ci_low", "optimality_gap_ci_high"],
}


def pool(scores: pd.DataFrame, normalise: Normalise = "auto") -> tuple[pd.DataFrame, str]:
    """The plain tasks that every condition has, on one scale; and a sentence that says how.

    `zero` and `one` are the task's scores that became 0 and 1, and `optimum` is the pooled score to reach.
    """
    scores = tidy(scores)
    counts = scores.groupby("task", sort=False)["condition"].nunique()
    shared = [task for task in plain_tasks(counts.index) if counts[task] == scores["condition"].nunique()]
    pooled = scores[scores["task"].isin(shared)]
    score = pooled["score"].mask(pooled["diverged"])
    ranges = score.groupby(pooled["task"]).agg(["min", "max"]).set_axis(["zero", "one"], axis=1).dropna()
    pooled = pooled.assign(score=score.fillna(pooled["task"].map(ranges["zero"]))).dropna(subset="score")
    if len(ranges) < 2:
        return pooled.iloc[:0], "Fewer than two tasks are shared by all conditions, so none are pooled."

    low, high = ranges["zero"], ranges["one"]
    references = pd.DataFrame(Selection.of(scores).references, columns=["task", *ranges]).set_index("task")
    extreme = high.where(high.abs() >= low.abs(), low)
    rates, optimum = low.min() >= 0 and high.max() <= 1, 1.0
    alike = (
        extreme.min() * extreme.max() > 0 and extreme.abs().max() <= SAME_SCALE_RATIO * extreme.abs().min()
    )
    if normalise == "auto" and ranges.index.isin(references.index).all():
        ranges, how = references, "are each scaled by their suite's reference scores (0 and 1), then pooled"
    elif normalise == "none" or (normalise == "auto" and (rates or alike)):
        ranges, how = ranges.assign(zero=0.0, one=1.0), "are pooled as they are"
        optimum = 1.0 if rates else high.max()
    else:
        how = "are each scaled from their lowest score (0) to their highest (1), then pooled"
    zero, one = pooled["task"].map(ranges["zero"]), pooled["task"].map(ranges["one"])
    pooled = _normalised(pooled.assign(zero=zero, one=one, optimum=optimum))
    diverged = " A diverged run counts as its task's lowest score." if pooled["diverged"].any() else ""
    return pooled, f"The {len(low)} tasks that all conditions share {how}.{diverged}"


def _normalised(rows: pd.DataFrame) -> pd.DataFrame:
    width = rows["one"] - rows["zero"]
    return rows.assign(score=((rows["score"] - rows["zero"]) / width).where(width != 0, 0.5))


def aggregate(pooled: pd.DataFrame) -> pd.DataFrame:
    """Each condition's IQM, mean and optimality gap, with stratified bootstrap intervals.

    The last two weigh the tasks alike. The gap is how far the runs fall short of the `optimum`, or else of 1.
    """
    pooled, rows = tidy(pooled), []
    group_of = Selection.of(pooled).sharing_runs(list(pooled["task"].unique()))
    for condition, own in pooled.groupby("condition", sort=False):
        own = own.sort_values(["task", "score"])
        score, tasks = own["score"].to_numpy(), own["task"].nunique()
        weight = 1 / (tasks * own.groupby("task")["task"].transform("size").to_numpy())
        gap = np.maximum(np.asarray(own.get("optimum", 1)) - score, 0)
        found = _bootstrap(
            _strata(own, group_of), partial(_aggregates, score, weight * score, weight * gap), RESAMPLES
        )
        rows.append((condition, tasks, len(own), *found.T.ravel()))
    columns = [column for name, interval in AGGREGATES.items() for column in (name, *interval)]
    return pd.DataFrame(rows, columns=["condition", "tasks", "n", *columns])


def _aggregates(score: Floats, share_of_mean: Floats, share_of_gap: Floats, rows: Any) -> Floats:
    return np.stack([iqm(score[rows]), share_of_mean[rows].sum(-1), share_of_gap[rows].sum(-1)])


def aggregate_curves(pooled: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """Each condition's IQM over all tasks during training, as far as every one of its runs has a curve.

    `pooled` is from `pool`. A run that diverged stays at its pooled score, and so does one without training.
    """
    columns, tables = ["condition", "x", "iqm", *AGGREGATES["iqm"]], []
    if "seed" in pooled and not (pooled.empty or curves.empty):
        runs = pooled.drop_duplicates(RUN)
        points = _normalised(curves.merge(runs[[*RUN, "zero", "one"]])).sort_values("x", kind="stable")
        x, score = points["x"].to_numpy(float), points["score"].to_numpy(float)
        lines = {run: (x[rows], score[rows]) for run, rows in points.groupby(RUN).indices.items()}
        group_of = Selection.of(pooled).sharing_runs(list(runs["task"].unique()))
        for condition, own in runs.groupby("condition", sort=False):
            grid, scores = _on_one_grid(own, lines)
            if len(grid):
                found = _bootstrap(
                    _strata(own, group_of), partial(_iqm_of, scores), CURVE_RESAMPLES, len(grid)
                )
                tables.append(pd.DataFrame(dict(zip(columns, [condition, grid, *found], strict=True))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _on_one_grid(runs: pd.DataFrame, lines: dict[Any, tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Values of x, and the scores [x, runs] there. They are interpolated, and never extrapolated."""
    own = [lines.get(tuple(run)) for run in runs[RUN].to_numpy()]
    known = [line[0] for line in own if line]
    if not known or len(known) + runs["diverged"].sum() < len(own):
        return np.empty(0), np.empty(0)
    grid = np.unique(np.concatenate(known))
    grid = grid[(max(x[0] for x in known) <= grid) & (grid <= min(x[-1] for x in known))]
    if len(grid) > CURVE_POINTS:
        grid = np.linspace(grid[0], grid[-1], CURVE_POINTS)
    levels = (([0.0], [score]) for score in runs["score"])
    return grid, np.stack(
        [np.interp(grid, *(line or level)) for line, level in zip(own, levels, strict=True)], 1
    )


def _iqm_of(scores: Floats, rows: Any) -> Floats:
    return iqm(scores[:, rows])


def _strata(own: pd.DataFrame, group_of: dict[str, tuple[str, ...]]) -> list[Any]:
    """The rows of one condition, as arrays [runs, tasks]. Tasks that share all their runs are one stratum."""
    rows: dict[Any, Any] = own.groupby("task").indices
    seeds = own["seed"].astype(str).to_numpy() if by_seed(own) else None
    strata = []
    for group in grouped(rows, group_of):
        if (
            seeds is not None
            and len(group) > 1
            and len({frozenset(seeds[rows[task]]) for task in group}) == 1
        ):
            strata.append(np.stack([rows[task][seeds[rows[task]].argsort()] for task in group], 1))
        else:
            strata += [rows[task][:, None] for task in group]
    return strata


def _bootstrap(
    strata: list[Any], statistic: Callable[[Any], Floats], resamples: int, width: int = 1
) -> Floats:
    """The `statistic` of all rows, and the two ends of its interval. It reads `width` numbers of each row."""

    def of_runs(*drawn: Any, axis: int = -1) -> Floats:
        rows = [each[runs].reshape(*runs.shape[:-1], -1) for each, runs in zip(strata, drawn, strict=True)]
        return statistic(np.concatenate(rows, axis))

    runs = [np.arange(len(each)) for each in strata]
    estimate = of_runs(*runs)
    if min(map(len, runs)) < 2:
        return np.stack([estimate, estimate * np.nan, estimate * np.nan])
    interval = stats.bootstrap(  # SciPy resamples each sample apart, which is the stratification
        runs,
        of_runs,
        n_resamples=resamples,
        batch=max(1, 2_000_000 // (width * sum(each.size for each in strata))),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return np.stack([estimate, *interval])


def profiles(pooled: pd.DataFrame, thresholds: Floats | None = None) -> pd.DataFrame:
    """The share of each condition's runs that score above each threshold, with tasks weighted alike."""
    pooled = tidy(pooled)
    if thresholds is None:
        low, high = pooled["score"].min(), pooled["score"].max()
        thresholds = np.linspace(low - (high - low) / 100, high, 200)
    shares: dict[str, list[Floats]] = {}
    for _, condition, values in samples(pooled):
        shares.setdefault(condition, []).append(1 - values.searchsorted(thresholds, "right") / len(values))
    return pd.concat(
        pd.DataFrame({"condition": condition, "threshold": thresholds, "share": np.mean(tasks, axis=0)})
        for condition, tasks in shares.items()
    ).reset_index(drop=True)
