"""Every pair of conditions: its tests, their correction, and the verdict."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from worldsweep.analysis.options import TESTS, Contrast, Testing
from worldsweep.analysis.results import ReportError, Standing, listing, plain_tasks
from worldsweep.analysis.selection import Selection
from worldsweep.analysis.stats import cautions, power, two_sample
from worldsweep.analysis.stats.corrections import adjust
from worldsweep.analysis.stats.summary import Floats, samples, tidy

MAX_PAIRS = 60_000
COLUMNS = [
    *("task", "a", "b", "test", "statistic", "p", "p_adjusted", "primary", "decides", "p_verdict", "verdict"),
    *("n_a", "n_b", "difference", "ci_low", "ci_high", "effect_size", "probability_of_improvement"),
    *("seeds_needed", "seeds_to_decide", "detectable_effect", "df", "method", "note"),
    *("missing_a", "missing_b", "withheld_for"),
]

TOO_FEW = "fewer than 2 scores in a condition"
NO_VARIANCE = "no variance: all scores are the same"
NO_SPREAD = "no variance within either condition"
DIVERGED = "a run diverged, so ranks decide"
OUT_OF_REACH = "cannot reach significance with this few scores or resamples"


class Pair(NamedTuple):
    task: str
    a: str
    b: str
    scores_a: Floats
    scores_b: Floats
    primary: bool
    missing: tuple[int, int] = (0, 0)


def compare(
    scores: pd.DataFrame, testing: Testing | None = None, standing: Standing | None = None
) -> pd.DataFrame:
    """A row for each pair, task and test. Differences are a − b, and a baseline is always a.

    The pairs of a `standing` are the primary ones, and keep its verdicts.
    """
    testing = testing or Testing()
    scores, selection = tidy(scores), Selection.of(scores)
    check(scores, testing)
    held = set(zip(scores["task"], scores["condition"], strict=True))
    decided = {
        key: pair for key, pair in (standing.pairs if standing else {}).items() if set(key.samples()) <= held
    }
    pairs = _pairs(
        scores, testing.baseline, tuple(decided) if standing else testing.primary, selection.counts()
    )
    if standing:
        pairs = [pair._replace(primary=number < len(decided)) for number, pair in enumerate(pairs)]
        for number, own in enumerate(decided.values() if standing.looks else ()):
            a, b = (np.sort(side[~np.isnan(side)]) for side in (own.a, own.b))
            if len(a) and len(b):
                missing = len(own.a) - len(a), len(own.b) - len(b)
                pairs[number] = pairs[number]._replace(scores_a=a, scores_b=b, missing=missing)
    if not pairs:
        return pd.DataFrame(columns=COLUMNS)

    by_size: dict[tuple[int, int], list[int]] = {}
    for number, pair in enumerate(pairs):
        by_size.setdefault((len(pair.scores_a), len(pair.scores_b)), []).append(number)
    # Each size of pair draws resamples of its own, so many sizes cost as much as many scores.
    resamples = two_sample.resamples_for(len(pairs), sum(n + m for n, m in by_size))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of the degenerate samples, which get a stated reason instead
        tested = [
            _test([pairs[i] for i in numbers], numbers, testing, resamples) for numbers in by_size.values()
        ]
        table = pd.concat(tested).sort_index(kind="stable").reset_index(names="pair")
        table = table[table["test"].isin([*testing.tests, "equivalence"]) | table["decides"]].copy()
        table["primary"] = table["pair"].map(lambda number: pairs[number].primary)
        _correct(table, testing, selection.looks)
        _judge(table, testing)
    if standing:
        table = _with_sequential(table, standing, list(decided))
    return table.reindex(columns=COLUMNS).reset_index(drop=True)


def check(scores: pd.DataFrame, testing: Testing) -> None:
    if not 0 < testing.alpha < 0.5:
        raise ReportError(f"alpha must be above 0 and below 0.5, not {testing.alpha}")
    if testing.margin is not None and not 0 < testing.margin < np.inf:
        raise ReportError(f"the margin must be a positive number, not {testing.margin}")
    if strange := [test for test in testing.tests if test not in TESTS]:
        raise ReportError(f"there is no test '{strange[0]}'. Valid choices: {', '.join(TESTS)}")
    baseline = testing.baseline
    conditions = list(scores["condition"].unique())
    if baseline is not None and baseline not in conditions:
        raise ReportError(f"the baseline '{baseline}' is not among the conditions: {listing(conditions)}")
    sizes = scores.groupby("task")["condition"].nunique()
    if (count := (sizes * (sizes - 1) // 2 if baseline is None else sizes - 1).sum()) > MAX_PAIRS:
        raise ReportError(f"{count} comparisons are past the limit of {MAX_PAIRS}: use --baseline or --task")


def pairs_of(conditions: Iterable[str], baseline: str | None) -> list[tuple[str, str]]:
    """All of them; or those with the baseline, which then comes first."""
    pairs = ((b, a) if b == baseline else (a, b) for a, b in combinations(conditions, 2))
    return [(a, b) for a, b in pairs if baseline in (None, a)]


def _pairs(
    scores: pd.DataFrame,
    baseline: str | None,
    declared: tuple[Contrast, ...],
    missing: Counter[tuple[str, str]],
) -> list[Pair]:
    tasks: dict[str, dict[str, Floats]] = {}
    for task, condition, values in samples(scores):
        tasks.setdefault(task, {})[condition] = values
    pairs, plain = {}, [] if declared else plain_tasks(scores["task"].unique())
    for contrast in declared:
        if absent := [(task, name) for task, name in contrast.samples() if name not in tasks.get(task, {})]:
            raise ReportError("a primary comparison needs scores of {1} on {0}".format(*absent[0]))
        first, second = (tasks[task][name] for task, name in contrast.samples())
        a, b = contrast.names()
        of_a, of_b = (missing[side] for side in contrast.samples())
        pairs[frozenset(contrast.samples())] = Pair(contrast.task, a, b, first, second, True, (of_a, of_b))
    return [*pairs.values()] + [
        Pair(task, a, b, values[a], values[b], task in plain, (missing[task, a], missing[task, b]))
        for task, values in tasks.items()
        for a, b in pairs_of(values, baseline)
        if frozenset({(task, a), (task, b)}) not in pairs
    ]


def _test(pairs: list[Pair], numbers: list[int], testing: Testing, resamples: int) -> pd.DataFrame:
    """Run every test on `pairs`, which have the same sample sizes."""
    a, b = np.stack([pair.scores_a for pair in pairs]), np.stack([pair.scores_b for pair in pairs])
    n, m = a.shape[1], b.shape[1]
    diverged = np.isinf(a[:, 0]) | np.isinf(b[:, 0])
    constant = (a[:, 0] == a[:, -1]) & (b[:, 0] == b[:, -1])
    few = np.full(len(a), min(n, m) < 2)
    for_ranks = np.select([few, constant & (a[:, 0] == b[:, 0])], [TOO_FEW, NO_VARIANCE], "")
    for_means = np.where((for_ranks == "") & diverged, DIVERGED, for_ranks)
    for_variances = np.where((for_means == "") & constant, NO_SPREAD, for_means)
    for_levene = np.where((for_variances == "") & (min(n, m) < 3), "fewer than 3 scores", for_variances)
    deciding = np.select([diverged, for_variances == NO_SPREAD], ["mann_whitney", "permutation"], "welch")

    tests: dict[str, tuple[Callable[[Floats, Floats], two_sample.Columns], Any]] = {
        "welch": (two_sample.welch, for_variances),
        "permutation": (partial(two_sample.permutation, resamples=resamples), for_means),
        "mann_whitney": (two_sample.mann_whitney, for_ranks),
        "levene": (two_sample.levene, for_levene),
    }
    if testing.margin is not None:
        tests["equivalence"] = (partial(two_sample.equivalence, margin=testing.margin), for_variances)
    rows = {}
    for name, (test, reason) in tests.items():
        usable = reason == ""
        if name == "permutation" and name not in testing.tests:  # too slow to run for nothing
            usable &= deciding == name
        found = pd.DataFrame(test(a[usable], b[usable]) if usable.any() else {}, index=np.flatnonzero(usable))
        wanted = ["statistic", "p", "smallest_p", "df", "method", "ci_low", "ci_high"]
        found = found.reindex(index=range(len(a)), columns=wanted)
        undefined = usable & ~np.isfinite(found["statistic"])
        found.loc[undefined, ["statistic", "p"]] = np.nan
        note = np.where(undefined, "no variance in what this test compares", reason)
        rows[name] = found.assign(test=name, decides=deciding == name, note=note)

    difference = np.where(diverged, np.nan, a.mean(axis=1) - b.mean(axis=1))
    spread = np.sqrt((a.var(axis=1, ddof=1) + b.var(axis=1, ddof=1)) / 2)
    shared = pd.DataFrame([pair[:3] for pair in pairs], columns=["task", "a", "b"]).assign(
        n_a=n,
        n_b=m,
        difference=difference,
        ci_low=rows["welch"]["ci_low"],
        ci_high=rows["welch"]["ci_high"],
        effect_size=np.where(constant, np.nan, np.abs(difference) / spread),
        probability_of_improvement=rows["mann_whitney"]["statistic"] / (n * m),
        detectable_effect=power.detectable_effect(n, m, testing.alpha).item() if min(n, m) > 1 else np.nan,
    )
    higher = np.where(diverged, shared["probability_of_improvement"] - 0.5, difference) > 0
    shared[["missing_a", "missing_b"]] = missing = np.array([pair.missing for pair in pairs])
    shared[cautions.FEW_SCORES] = cautions.few_scores(rows["welch"]["p"].to_numpy(float), n, m)
    shared[cautions.COUNTS] = cautions.unequal_counts(a, b, resamples)
    shared[cautions.MISSING] = cautions.at_worst(a, b, higher, missing)
    if testing.margin is not None:
        shared["p_median"] = cautions.equivalent_in_the_median(a, b, testing.margin)
        shared["p_mean"] = cautions.equivalent_in_the_mean(a, b, testing.margin)
    return pd.concat(found.assign(**shared).set_axis(numbers) for found in rows.values())


def _with_sequential(table: pd.DataFrame, standing: Standing, contrasts: list[Contrast]) -> pd.DataFrame:
    """The contrasts are the first pairs. Each gets a row for the sequential test, which decides it."""
    primary, own = table["primary"].astype(bool), [standing.pairs[each] for each in contrasts]
    table.loc[primary, "verdict"] = table["pair"].map(dict(enumerate(map(standing.verdict, contrasts))))
    table.loc[primary, ["p_verdict", "seeds_to_decide"]] = np.nan
    table.loc[primary, "withheld_for"] = ""
    rows = table[primary & table["decides"]].assign(
        test="sequential",
        statistic=[pair.statistic for pair in own],
        p=[pair.p for pair in own],
        p_adjusted=[pair.p_adjusted for pair in own],
        p_verdict=[pair.p_adjusted for pair in own],
        df=np.nan,
        method=f"batches of {standing.batch}, at most {standing.budget} seeds",
        note="" if standing.looks else "its first batch is not finished",
    )
    table["decides"] &= ~primary
    return pd.concat([rows, table]).sort_values("pair", kind="stable")


def _correct(table: pd.DataFrame, testing: Testing, looks: int) -> None:
    adjusted = partial(adjust, correction=testing.correction)
    joined = testing.family == "all"
    families = [table["primary"]] if joined else [table["primary"], table["test"]]
    table["p_adjusted"] = adjusted(table["p"], families)
    size = 1 if testing.correction == "none" else table["p"].groupby(families).transform("count")
    table.loc[
        (table["smallest_p"] * size > testing.alpha) & ~(table["p_adjusted"] <= testing.alpha), "note"
    ] = OUT_OF_REACH

    # The verdicts are one family, even where different tests decide them.
    floors = table[[cautions.MISSING, cautions.COUNTS, cautions.FEW_SCORES]].astype(float)
    floored, cause = cautions.raised(table["p"], floors, looks)
    p = table["p"].where(joined & ~table["decides"], floored.where(table["decides"]))
    table["p_verdict"] = adjusted(p, [table["primary"]])
    table["p_verdict"] = table["p_verdict"].where(table["decides"])
    withheld = (table["p_adjusted"] <= testing.alpha) & (table["p_verdict"] > testing.alpha)
    table["withheld_for"] = cause.where(withheld, "")
    for claim in table.columns.intersection(["p_median", "p_mean"]):
        both = pd.Series(looks * np.maximum(table["p"], table[claim])).clip(upper=1)
        table[claim] = adjusted(both.where(table["test"] == "equivalence"), [table["primary"]])
    table["family_size"] = (
        1 if testing.correction == "none" else p.groupby(table["primary"]).transform("count")
    )


def _judge(table: pd.DataFrame, testing: Testing) -> None:
    """Give every row its pair's verdict, and the seeds that the pair needs."""
    pairs = table[table["decides"]].set_index("pair")
    tost = table[table["test"] == "equivalence"].set_index("pair")
    tost = tost.reindex(index=pairs.index, columns=["p_median", "p_mean"])
    typical = (tost["p_median"] <= testing.alpha) & (pairs["missing_a"] + pairs["missing_b"] == 0)
    enough = cautions.unseen_share(pairs[["n_a", "n_b"]].min(axis=1), testing.alpha) <= cautions.RARE
    equivalent = typical & enough & (tost["p_mean"] <= testing.alpha)
    differs = pairs["p_verdict"] <= testing.alpha
    higher = pairs["difference"].fillna(pairs["probability_of_improvement"] - 0.5) > 0
    pairs["verdict"] = np.select(
        [pairs["p"].isna(), differs & higher, differs, equivalent, typical],
        ["untested", "higher", "lower", "equivalent", "typically equivalent"],
        "undecided",
    )
    pairs["seeds_needed"] = power.seeds_needed(pairs["effect_size"], testing.alpha)
    for size, family in pairs.groupby("family_size"):
        level = testing.alpha / max(int(str(size)), 1)
        past_floor = np.maximum(np.ceil(np.log2(2 / level) / 2), family[["n_a", "n_b"]].min(axis=1) + 1)
        seeds = np.maximum(power.seeds_needed(family["effect_size"], level), past_floor)
        pairs.loc[family.index, "seeds_to_decide"] = seeds.where(
            family["verdict"].eq("undecided") & family["withheld_for"].ne(cautions.MISSING)
        )
    for column in ("verdict", "seeds_needed", "seeds_to_decide"):
        table[column] = table["pair"].map(pairs[column])
