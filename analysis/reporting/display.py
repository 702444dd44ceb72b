"""The tables that people read, as text. The terminal, HTML, Markdown and LaTeX all show these."""

from dataclasses import dataclass

import pandas as pd

from worldsweep.analysis.reporting.findings import number, probability
from worldsweep.analysis.results import Results, plain_tasks
from worldsweep.analysis.stats.aggregates import AGGREGATES

MOST_ROWS = 400
AGGREGATE_NAMES = {"iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


@dataclass
class Table:
    title: str
    caption: str
    cells: pd.DataFrame
    text_columns: list[str]  # the others are numbers
    marked: list[bool]  # rows with a difference that holds


def _table(
    title: str,
    caption: str,
    text: dict[str, pd.Series],
    numbers: dict[str, pd.Series],
    total: int,
    source: str,
    marked: list[bool] | None = None,
    after: dict[str, pd.Series] | None = None,
) -> Table:
    cells = pd.DataFrame(text | numbers | (after or {})).astype(str)
    cells = cells.loc[:, (cells != "").any()]
    if total > len(cells):
        caption += f" These are {len(cells)} of {total} rows; {source} has them all."
    return Table(title, caption, cells, [*text, *(after or {})], marked or [False] * len(cells))


def _interval(rows: pd.DataFrame, low: str = "ci_low", high: str = "ci_high") -> "pd.Series[str]":
    return ("[" + rows[low].map(number) + ", " + rows[high].map(number) + "]").where(rows[low].notna(), "")


def _whole(values: "pd.Series[float]") -> "pd.Series[str]":
    return values.map(lambda value: "" if pd.isna(value) else "> 1000" if value > 1000 else f"{value:.0f}")


def _task(rows: pd.DataFrame, results: Results) -> dict[str, pd.Series]:
    return {"Task": rows["task"]} if results.scores["task"].nunique() > 1 else {}


def _pair(rows: pd.DataFrame, results: Results) -> dict[str, pd.Series]:
    return _task(rows, results) | {"A": rows["a"].map(results.label), "B": rows["b"].map(results.label)}


def summary_table(summary: pd.DataFrame, results: Results, sample_size: str) -> Table:
    rows = summary.head(MOST_ROWS)
    caption = (
        f"Final {results.metric}; {sample_size}. The interval is Student's, of the mean. IQM is the mean of "
        "the middle half."
    )
    if rows["auc"].notna().any():
        caption += " AUC is the mean height of the learning curve."
    if rows["diverged"].any():
        caption += (
            " Diverged runs are last in the median and IQM, and absent from n, the mean and its interval."
        )
    if rows["missing"].any():
        caption += " Missing runs failed, are damaged or are unfinished, so these figures may flatter."
    numbers = {
        "n": rows["n"],
        "Missing": rows["missing"].map(lambda count: str(count or "")),
        "Diverged": rows["diverged"].map(lambda count: str(count or "")),
        "Mean": rows["mean"].map(number),
        "SD": rows["sd"].map(number),
        "95% interval": _interval(rows),
        "Median": rows["median"].map(number),
        "IQM": rows["iqm"].map(number),
        "AUC": rows["auc"].map(number),
    }
    text = _task(rows, results) | {"Condition": rows["condition"].map(results.label)}
    return _table("Scores", caption, text, numbers, len(summary), "summary.csv")


def task_table(summary: pd.DataFrame, results: Results) -> Table:
    """Tasks by conditions, with the longer of the two down the side."""
    summary = summary[summary["task"].isin(plain_tasks(summary["task"]))]
    half = (summary["ci_high"] - summary["mean"]).map(number)
    cells = summary["mean"].map(number) + (" ± " + half).where(half != "", "")
    cells += (summary["diverged"] + summary["missing"] > 0).map({True: " †", False: ""})
    names = {"Task": summary["task"], "Condition": summary["condition"].map(results.label)}
    down, across = sorted(names, key=lambda side: -names[side].nunique())
    wide = cells.set_axis(pd.MultiIndex.from_arrays([names[down], names[across]])).unstack(sort=False)
    caption = f"Final {results.metric}: the mean over seeds ± half its 95% interval."
    if cells.str.endswith("†").any():
        caption += " A dagger marks a mean that leaves out runs which diverged or are missing."
    columns = {str(name): wide[name].fillna("") for name in wide}
    heading = down + " " * (down in columns)
    return _table("Scores by task", caption, {heading: wide.index.to_series()}, columns, 0, "")


def accuracy_table(results: Results) -> Table | None:
    measures = results.measures[results.measures["measure"].str.startswith("model/")]
    if measures.empty:
        return None
    spans = measures.groupby(["task", "condition", "measure"], sort=False)["value"].agg(
        ["mean", "min", "max"]
    )
    texts = spans["mean"].map(number)
    texts += (" (" + spans["min"].map(number) + " to " + spans["max"].map(number) + ")").where(
        spans["min"] < spans["max"], ""
    )
    wide = texts.unstack("measure", fill_value="", sort=False)
    rows = wide.head(MOST_ROWS).reset_index()
    return _table(
        "Model accuracy",
        "Measured in each run's test: the mean over seeds, and their range.",
        _task(rows, results) | {"Condition": rows["condition"].map(results.label)},
        {str(name).removeprefix("model/").replace("_", " ").capitalize(): rows[name] for name in wide},
        len(wide),
        "measures.csv",
    )


def comparison_table(title: str, pairs: pd.DataFrame, results: Results, method: str) -> Table:
    """`pairs` holds the deciding row of each pair."""
    rows = pairs.head(MOST_ROWS)
    numbers = {
        "n": rows["n_a"].astype(str).where(rows["test"] == "sequential", ""),
        "A − B": rows["difference"].map(number),
        "95% interval": _interval(rows),
        "t": rows["statistic"].where(rows["test"].isin(["welch", "paired_t"])).map(number),
        "p": rows["p"].map(probability),
        "Adjusted p": rows["p_adjusted"].map(probability),
    }
    usual = ["sequential", "welch" if pairs["test"].eq("welch").any() else "paired_t"]
    tests = (" (" + rows["test"] + ")").where(~rows["test"].isin(usual), "")
    return _with_verdicts(title, method, _pair(rows, results), numbers, pairs, tests)


def verdict_table(across: pd.DataFrame, results: Results, method: str) -> Table:
    rows = across.head(MOST_ROWS)
    numbers = {
        "Tasks": rows["tasks"],
        "P(A > B)": rows["probability_of_improvement"].map(number),
        "95% interval": _interval(rows),
        "p": rows["p"].map(probability),
        "Adjusted p": rows["p_adjusted"].map(probability),
    }
    names = {"A": rows["a"].map(results.label), "B": rows["b"].map(results.label)}
    return _with_verdicts("Comparisons across tasks", method, names, numbers, across)


def _with_verdicts(
    title: str,
    method: str,
    text: dict[str, pd.Series],
    numbers: dict[str, pd.Series],
    pairs: pd.DataFrame,
    suffix: "pd.Series[str] | str" = "",
) -> Table:
    rows = pairs.head(MOST_ROWS)
    marked, lucky = rows["verdict"].isin(["higher", "lower"]), rows["withheld_for"] != ""
    verdict = rows["verdict"] + marked.map({True: " *", False: ""}) + lucky.map({True: " †", False: ""})
    caption = f"{method} A star marks a significant difference. Intervals are not corrected."
    if lucky.any():
        causes = " or ".join(rows["withheld_for"][lucky].unique())
        caption += f" A dagger marks a small p that cannot be trusted, because of {causes}."
    after = {"A is": verdict + suffix}
    return _table(title, caption, text, numbers, len(pairs), "comparisons.csv", marked.tolist(), after)


def evidence_table(comparisons: pd.DataFrame, results: Results, unit: str) -> Table:
    primary = comparisons[comparisons["primary"]]
    pairs = primary[primary["decides"]].set_index(["task", "a", "b"], drop=False)
    rows = pairs.head(MOST_ROWS)
    numbers = {
        "Effect size": rows["effect_size"].map(number),
        "Detectable": rows["detectable_effect"].map(number),
        f"{unit.title()}s needed": _whole(rows["seeds_needed"]),
        "P(A > B)": rows["probability_of_improvement"].map(number),
    }
    names = {
        "permutation": "Permutation",
        "mann_whitney": "Mann-Whitney",
        "levene": "Levene",
        "equivalence": "TOST",
    }
    for test, name in names.items():
        own = primary[primary["test"] == test].set_index(["task", "a", "b"]).reindex(rows.index)
        out_of_reach = own["note"].fillna("").astype(str).str.startswith("cannot reach")
        numbers[name] = own["p_adjusted"].map(probability).astype(str) + out_of_reach.map(
            {True: " †", False: ""}
        )
    caption = (
        f"The effect size observed, the smallest detectable, and the {unit}s that each condition needs, for "
        "power 0.8 in one uncorrected test; the probability of improvement; and the other tests' adjusted p. "
        "Levene's compares spread. A dagger marks a test that cannot reach significance with this few scores "
        "or resamples."
    )
    return _table(
        "Effect sizes, power and other tests",
        caption,
        _pair(rows, results),
        numbers,
        len(pairs),
        "comparisons.csv",
    )


def aggregate_table(aggregates: pd.DataFrame, results: Results, pooling: str, optimum: float) -> Table:
    numbers = {"n": aggregates["n"]} | {
        AGGREGATE_NAMES[name]: (
            aggregates[name].map(number) + " " + _interval(aggregates, *interval)
        ).str.strip()
        for name, interval in AGGREGATES.items()
    }
    text = {"Condition": aggregates["condition"].map(results.label)}
    caption = (
        f"{pooling} The optimality gap is how far the runs fall short of {optimum:g} on average, so lower is "
        "better. The 95% intervals are from a stratified bootstrap."
    )
    return _table("Across tasks", caption, text, numbers, len(aggregates), "aggregate.csv")
