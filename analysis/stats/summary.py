"""Each condition on each task."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from worldsweep.analysis.results import RUN, ReportError
from worldsweep.analysis.selection import Missing, Selection

Floats = NDArray[np.float64]
Scores = dict[str, dict[Any, float]]
"""One condition's, by task and seed. A run that diverged is -inf, and one that is missing NaN."""

CONFIDENCE = 0.95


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


def by_seed(scores: pd.DataFrame) -> bool:
    """Whether each row is the score of one run, and says which."""
    return "seed" in scores and "episode" not in scores


def by_condition(scores: pd.DataFrame, missing: Iterable[Missing]) -> dict[str, Scores]:
    """Rows that name no run each count as a seed of their own."""
    seeds = scores["seed"] if by_seed(scores) else range(len(scores))
    values = scores["score"].mask(scores["diverged"], -np.inf)
    found: dict[str, Scores] = {}
    for condition, task, seed, score in [
        *zip(scores["condition"], scores["task"], seeds, values, strict=True),
        *((*each[:3], np.nan) for each in missing),
    ]:
        found.setdefault(condition, {}).setdefault(task, {}).setdefault(seed, score)
    return found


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
