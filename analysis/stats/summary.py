"""Each condition on its own: per task, and across tasks."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from worldsweep.analysis.options import Normalise
from worldsweep.analysis.results import RUN, ReportError, plain_tasks
from worldsweep.analysis.selection import Selection

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
BOOTSTRAP_RESAMPLES = 10_000
SAME_SCALE_RATIO = 2.0


def tidy(scores: pd.DataFrame) -> pd.DataFrame:
    """A user's table of condition and score, with the optional columns filled in."""
    if missing := [column for column in ("condition", "score") if column not in scores]:
        raise ReportError(f"the scores have no column '{missing[0]}'")
    defaults: dict[str, Any] = {"task": "default", "diverged": False}
    scores = scores.assign(**{name: value for name, value in defaults.items() if name not in scores})
    scores = scores.astype({"condition": str, "task": str, "score": float, "diverged": bool})
    if (bad := ~np.isfinite(scores["score"]) & ~scores["diverged"]).any():
        raise ReportError(f"row {bad.idxmax()} of the scores is not a finite number, and not marked diverged")
    keys = [column for column in (*RUN, "episode") if column in scores]
    if "seed" in keys and (twice := scores.duplicated(keys)).any():
        raise ReportError(f"row {twice.idxmax()} of the scores is a second score for one seed")
    return scores


def samples(scores: pd.DataFrame) -> Iterator[tuple[str, str, Floats]]:
    """Each task, condition and its sorted scores. A diverged run is -inf, and so ranks last."""
    values = scores["score"].mask(scores["diverged"], -np.inf).to_numpy()
    rows: dict[Any, Any] = scores.groupby(["task", "condition"]).indices
    for task, condition in product(scores["task"].unique(), scores["condition"].unique()):
        if (task, condition) in rows:
            yield task, condition, np.sort(values[rows[task, condition]])


def iqm(values: Any, axis: int = -1) -> Any:
    """The mean of the middle half."""
    return stats.trim_mean(values, 0.25, axis=axis)


def half_width(sd: Any, n: Any) -> Any:
    """Of Student's interval for a mean."""
    return stats.t.ppf((1 + CONFIDENCE) / 2, n - 1) * sd / np.sqrt(n)


def summarise(scores: pd.DataFrame, curves: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row for each condition and task. Diverged runs are counted, and are last in the median and IQM."""
    rows = []
    for task, condition, ranked in samples(tidy(scores)):
        scored = ranked[np.isfinite(ranked)]
        n = len(scored)
        mean, sd = scored.mean() if n else np.nan, scored.std(ddof=1) if n > 1 else np.nan
        rows.append((condition, task, n, mean, sd, iqm(ranked), np.median(ranked), len(ranked) - n))
    columns = ["condition", "task", "n", "mean", "sd", "iqm", "median", "diverged"]
    table = pd.DataFrame(rows, columns=columns)
    table[["iqm", "median"]] = table[["iqm", "median"]].replace(-np.inf, np.nan)
    half = half_width(table["sd"], table["n"])
    table.insert(6, "ci_low", table["mean"] - half)
    table.insert(7, "ci_high", table["mean"] + half)
    counts = Selection.of(scores).counts()
    missing = [counts[key] for key in zip(table["task"], table["condition"], strict=True)]
    if curves is None or curves.empty:
        return table.assign(auc=np.nan, missing=missing)
    areas = _areas(curves).groupby(["condition", "task"]).mean()
    return table.join(areas, on=["condition", "task"]).assign(missing=missing)


def _areas(curves: pd.DataFrame) -> "pd.Series[float]":
    """The trapezoid area under each run's curve, over its length: the curve's mean height."""
    curves = curves.sort_values("x", kind="stable")
    before = curves.groupby(RUN)[["x", "score"]].shift()
    width = curves["x"] - before["x"]
    strips = curves[RUN].assign(width=width, area=width * (curves["score"] + before["score"]) / 2)
    totals = strips.groupby(RUN).sum()
    return (totals["area"] / totals["width"]).rename("auc")


def pool(scores: pd.DataFrame, normalise: Normalise = "auto") -> tuple[pd.DataFrame, str]:
    """The plain tasks that every condition has, on one scale; and a sentence that says how."""
    scores = tidy(scores)
    counts = scores.groupby("task", sort=False)["condition"].nunique()
    shared = [task for task in plain_tasks(counts.index) if counts[task] == scores["condition"].nunique()]
    pooled = scores[scores["task"].isin(shared)]
    score = pooled["score"].mask(pooled["diverged"])
    low, high = (score.groupby(pooled["task"]).transform(end) for end in ("min", "max"))
    pooled = pooled.assign(score=score.fillna(low))[low.notna()]
    if pooled["task"].nunique() < 2:
        return pooled.iloc[:0], "Fewer than two tasks are shared by all conditions, so none are pooled."

    extreme = high.where(high.abs() >= low.abs(), low).dropna()
    rates = low.min() >= 0 and high.max() <= 1
    alike = (
        extreme.min() * extreme.max() > 0 and extreme.abs().max() <= SAME_SCALE_RATIO * extreme.abs().min()
    )
    if normalise == "none" or (normalise == "auto" and (rates or alike)):
        how = "are pooled as they are"
    else:
        pooled = pooled.assign(score=((pooled["score"] - low) / (high - low)).fillna(0.5))
        how = "are each scaled from their lowest score (0) to their highest (1), then pooled"
    diverged = " A diverged run counts as its task's lowest score." if pooled["diverged"].any() else ""
    return pooled, f"The {pooled['task'].nunique()} tasks that all conditions share {how}.{diverged}"


def aggregate(pooled: pd.DataFrame) -> pd.DataFrame:
    """Each condition's IQM over all tasks, with a stratified bootstrap interval (Agarwal et al. 2021)."""
    rows = []
    for condition, group in tidy(pooled).groupby("condition", sort=False):
        strata = [np.sort(part.to_numpy()) for _, part in group.groupby("task")["score"]]
        values = np.concatenate(strata)
        low = high = np.nan
        if min(map(len, strata)) > 1:  # SciPy resamples each sample apart, which is the stratification
            low, high = stats.bootstrap(
                strata,
                lambda *drawn, axis: iqm(np.concatenate(drawn, axis=axis), axis),
                n_resamples=BOOTSTRAP_RESAMPLES,
                batch=max(1, 4_000_000 // len(values)),
                confidence_level=CONFIDENCE,
                method="percentile",
                rng=np.random.default_rng(0),
            ).confidence_interval
        rows.append((condition, len(strata), len(values), iqm(values), low, high))
    return pd.DataFrame(rows, columns=["condition", "tasks", "n", "iqm", "ci_low", "ci_high"])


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
