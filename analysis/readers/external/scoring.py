"""From observations to one score for each run, at a step that is fair to all."""

from typing import Any

import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import RUN, ReportError, Results, listing
from worldsweep.analysis.selection import Missing

FINISHED_SHARE = 0.9  # of the step that its condition's runs typically reach


def score_observations(observations: pd.DataFrame, reading: Reading, results: Results) -> None:
    """Fill in the scores and curves of `results`."""
    table = observations if "task" in observations else observations.assign(task="default")
    table["diverged"] = table["diverged"].eq(True) if "diverged" in table else False
    if "unfinished" in table:
        gone, table = table[table["unfinished"].eq(True)], table[~table["unfinished"].eq(True)].copy()
        results.missing += _missing(gone.assign(seed=gone["seed"].fillna("row " + gone["row"].astype(str))))
    _refuse_respellings(table)
    numbered = table.groupby(["condition", "task"]).cumcount().astype(str)
    table["seed"] = table["seed"].fillna("#" + numbered)
    keys = [*RUN, *(key for key in ("step", "episode") if key in table)]

    if (copies := table.duplicated([*keys, "score"])).any():
        results.notes.append(
            f"{copies.sum()} row(s) repeat earlier ones, and count once; the first is "
            f"{_place(table[copies])}."
        )
        table = table[~copies]
    final = table
    if "step" in table:
        # A run that was restarted logs some steps twice. One that also ends twice may be two runs.
        redone = table.duplicated(keys, keep="last")
        at_end = table["step"] == table.groupby(RUN)["step"].transform("max")
        ends_twice = (redone & at_end).groupby([table[role] for role in RUN]).transform("any")
        final = _at_fair_step(table[~redone | ends_twice], reading, results)
    elif isinstance(reading.step, float | int):
        raise ReportError(f"--step needs a column of steps, and {table['file'].iloc[0]} has none")
    if (again := final.duplicated(keys)).any():
        second = final[again].head(1)
        condition, _, seed = second[RUN].iloc[0]
        raise ReportError(
            f"{_place(second)}: a second final score for seed {seed} of '{condition}'; the first is in "
            f"{_place(final.merge(second[keys]))}. If a column tells them apart, name it with "
            "--condition-column, --task-column, --episode-column or --step-column"
        )

    if "step" in table:
        if redone.any():
            results.notes.append(
                f"{redone.sum()} point(s) of the curves occur twice, as when a run restarts, and the later "
                f"is used; the first is {_place(table[redone])}."
            )
        points = table[~redone].groupby([*RUN, "step"], sort=False, as_index=False)[["score"]].mean()
        if isinstance(reading.step, float | int):
            points = points[points["step"] <= reading.step]
        results.curves = points.merge(final[RUN].drop_duplicates()).rename(columns={"step": "x"}).dropna()
    if reading.unit == "episode" and "episode" not in table:
        results.notes.append("There is no column of episodes, so each row is taken as one.")
    elif reading.unit == "seed":
        keys = [key for key in keys if key != "episode"]
    results.scores = final.groupby(keys, sort=False, as_index=False).agg({"score": "mean", "diverged": "any"})


def _at_fair_step(table: pd.DataFrame, reading: Reading, results: Results) -> pd.DataFrame:
    """Each run's last rows at or before its task's step: by default, the last that all runs reached."""
    diverged = table.groupby(RUN, sort=False)["diverged"].transform("any")
    dead, table = table[table["diverged"]].drop_duplicates(RUN), table[~diverged]
    runs = table.groupby(RUN, sort=False)["step"].agg(first="min", last="max").reset_index()
    chosen = isinstance(reading.step, float | int)
    goal: Any = reading.step if chosen else _budgets(runs)
    short = runs["last"] < FINISHED_SHARE * goal
    if reading.step != "last":
        for run in runs[short].itertuples():
            results.left_out.append(
                f"{run.condition}, {run.task}, seed {run.seed} ends early, at step {run.last:,.0f}"
            )
        results.missing += _missing(runs[short])
        runs = runs[~short]
    common = runs.groupby("task")["last"].transform("min")
    # Where some run has nothing as early as that, there is no common step, and each gives its last.
    possible = runs.groupby("task")["first"].transform("max") <= common
    runs["limit"] = reading.step if chosen else common.where(possible & (reading.step is None), runs["last"])
    for run in runs[runs["first"] > runs["limit"]].itertuples():
        results.left_out.append(
            f"{run.condition}, {run.task}, seed {run.seed} has no score before step {run.first:,.0f}"
        )

    results.missing += _missing(runs[runs["first"] > runs["limit"]])
    table = table.merge(runs[[*RUN, "limit"]])
    table = table[table["step"] <= table["limit"]]
    final = table[table["step"] == table.groupby(RUN)["step"].transform("max")]
    if final.empty and dead.empty:
        raise ReportError(f"no run has a score at that step: {listing(results.left_out, 3)}")
    spans = final.groupby("task", sort=False)["step"].agg(["min", "max"])
    if not spans["min"].eq(runs.groupby("task")["last"].max().reindex(spans.index)).all():
        where = listing(
            f"{task} at {low:,.0f}" + (f" to {high:,.0f}" if high > low else "")
            for task, low, high in spans.itertuples()
        )
        why = "the step asked for" if chosen else "the last step that all runs of its task reached"
        how = f"Each run is scored at its last evaluation up to {why}"
        if reading.step == "last" or not (chosen or possible.all()):
            how = "Runs are compared at different budgets"
        results.notes.append(f"{how}: {where}.")
    return pd.concat([final, dead])


def _budgets(runs: pd.DataFrame) -> "pd.Series[float]":
    """The step that each run was meant to reach.

    That is the median of its condition and task. But most of those runs may have crashed, so it is the usual
    step of the task, or of the condition, as far as one of them got there.
    """
    own = runs.groupby(["condition", "task"])["last"]
    usual = pd.concat(
        [runs.groupby(key)["last"].transform("median") for key in ("condition", "task")], axis=1
    )
    reached = usual.where(usual.le(own.transform("max") / FINISHED_SHARE, axis=0)).max(axis=1)
    return own.transform("median").clip(lower=reached.clip(upper=own.transform("max")).fillna(0))


def _missing(runs: pd.DataFrame) -> list[Missing]:
    return [
        Missing(*names, failed=True)
        for names in zip(runs["condition"], runs["task"], runs["seed"], strict=True)
    ]


def _refuse_respellings(table: pd.DataFrame) -> None:
    for role in ("condition", "task"):
        firsts = table.drop_duplicates(role)
        folded = firsts[role].str.casefold().str.split().str.join(" ")
        if (again := folded.duplicated()).any():
            name, other = firsts[role][again].iloc[0], firsts[role][folded == folded[again].iloc[0]].iloc[0]
            raise ReportError(
                f"{_place(firsts[again])}: the {role} '{name}' differs from '{other}' only in case or "
                "spacing. Spell them alike, or rename one"
            )


def _place(rows: pd.DataFrame) -> str:
    return f"{rows['file'].iloc[0]}, row {rows['row'].iloc[0]}"
