"""Every pair of conditions: its tests, their correction, and the verdict."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from worldsweep.analysis.options import ALL, Contrast, Testing
from worldsweep.analysis.results import Decided, ReportError, Standing, plain_tasks
from worldsweep.analysis.stats import cautions, paired, power, two_sample
from worldsweep.analysis.stats.corrections import adjust
from worldsweep.analysis.stats.design import Design, pairs_of
from worldsweep.analysis.stats.summary import Floats, samples

COLUMNS = [
    *("task", "a", "b", "test", "statistic", "p", "p_adjusted", "primary", "decides", "p_verdict", "verdict"),
    *("n_a", "n_b", "difference", "ci_low", "ci_high", "effect_size", "probability_of_improvement"),
    *("seeds_needed", "seeds_to_decide", "detectable_effect", "df", "method", "note"),
    *("missing_a", "missing_b", "withheld_for", "paired"),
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
    matched: paired.Matched | None = None

    def seed_by_seed(self, a: Floats, b: Floats) -> "Pair":
        """With only the seeds on which both have a score, if a paired test can be made of them."""
        if not (matched := paired.matched(a, b)):
            return self
        return self._replace(scores_a=np.sort(matched.a), scores_b=np.sort(matched.b), matched=matched)

    def as_decided(self, own: Decided) -> "Pair":
        a, b = (np.sort(side[~np.isnan(side)]) for side in (own.a, own.b))
        if not (len(a) and len(b)):
            return self
        pair = self._replace(
            scores_a=a, scores_b=b, missing=(len(own.a) - len(a), len(own.b) - len(b)), matched=None
        )
        return pair.seed_by_seed(own.a, own.b) if own.paired else pair


def compare(
    scores: pd.DataFrame, testing: Testing | None = None, standing: Standing | None = None
) -> pd.DataFrame:
    """A row for each pair, task and test. Differences are a − b, and a baseline is always a.

    The pairs of a `standing` are the primary ones, and keep its verdicts.
    """
    return on_each_task(Design(scores, testing), standing)


def on_each_task(design: Design, standing: Standing | None = None) -> pd.DataFrame:
    scores, testing = design.scores, design.testing
    standing = None if standing and standing.tasks else standing
    held = set(zip(scores["task"], scores["condition"], strict=True))
    decided = {
        key: pair for key, pair in (standing.pairs if standing else {}).items() if set(key.samples()) <= held
    }
    declared = tuple(each for each in testing.primary if each.task != ALL)
    pairs = _pairs(design, tuple(decided) if standing else declared)
    if standing:
        pairs = [pair._replace(primary=number < len(decided)) for number, pair in enumerate(pairs)]
        for number, own in enumerate(decided.values() if standing.looks else ()):
            pairs[number] = pairs[number].as_decided(own)
    if not pairs:
        return pd.DataFrame(columns=COLUMNS)

    by_size: dict[tuple[int, int, bool], list[int]] = {}
    for number, pair in enumerate(pairs):
        by_size.setdefault((len(pair.scores_a), len(pair.scores_b), bool(pair.matched)), []).append(number)
    # Each size of pair draws resamples of its own, so many sizes cost as much as many scores.
    resamples = two_sample.resamples_for(len(pairs), sum(n + m for n, m, _ in by_size))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of the degenerate samples, which get a stated reason instead
        tested = [
            _test([pairs[i] for i in numbers], numbers, testing, resamples) for numbers in by_size.values()
        ]
        table = pd.concat(tested).sort_index(kind="stable").reset_index(names="pair")
        table = table[table["test"].isin([*testing.tests, "equivalence"]) | table["decides"]].copy()
        table["primary"] = table["pair"].map(lambda number: pairs[number].primary)
        _correct(table, testing, design.selection.looks)
        _judge(table, testing)
    if standing:
        table = _with_sequential(table, standing, list(decided))
    return table.reindex(columns=COLUMNS).reset_index(drop=True)


def _pairs(design: Design, declared: tuple[Contrast, ...]) -> list[Pair]:
    values = {(task, condition): own for task, condition, own in samples(design.scores)}
    missing, plain = (
        design.selection.counts(),
        [] if declared else plain_tasks(design.scores["task"].unique()),
    )

    def pair(contrast: Contrast, primary: bool) -> Pair:
        first, second = sides = contrast.samples()
        if absent := [side for side in sides if side not in values]:
            raise ReportError("a primary comparison needs scores of {1} on {0}".format(*absent[0]))
        a, b = contrast.names()
        found = Pair(
            contrast.task, a, b, values[first], values[second], primary, (missing[first], missing[second])
        )
        if not design.pairs_runs(contrast) or np.isinf([found.scores_a[0], found.scores_b[0]]).any():
            return found
        of_a, of_b = (design.runs[condition][task] for task, condition in sides)
        seeds = [seed for seed in of_a if seed in of_b]
        return found.seed_by_seed(*(np.array([own[seed] for seed in seeds], float) for own in (of_a, of_b)))

    conditions: dict[str, list[str]] = {}
    for task, condition in values:
        conditions.setdefault(task, []).append(condition)
    pairs = {frozenset(contrast.samples()): pair(contrast, True) for contrast in declared}
    return [*pairs.values()] + [
        pair(Contrast(task, a, b), task in plain)
        for task, names in conditions.items()
        for a, b in pairs_of(names, design.testing.baseline)
        if frozenset({(task, a), (task, b)}) not in pairs
    ]


def _test(pairs: list[Pair], numbers: list[int], testing: Testing, resamples: int) -> pd.DataFrame:
    """Run every test on `pairs`, which have the same sample sizes, and are all matched or none."""
    a, b = np.stack([pair.scores_a for pair in pairs]), np.stack([pair.scores_b for pair in pairs])
    n, m = a.shape[1], b.shape[1]
    diverged = np.isinf(a[:, 0]) | np.isinf(b[:, 0])
    constant = (a[:, 0] == a[:, -1]) & (b[:, 0] == b[:, -1])
    few = np.full(len(a), min(n, m) < 2)
    for_ranks = np.select([few, constant & (a[:, 0] == b[:, 0])], [TOO_FEW, NO_VARIANCE], "")
    for_means = np.where((for_ranks == "") & diverged, DIVERGED, for_ranks)
    for_variances = np.where((for_means == "") & constant, NO_SPREAD, for_means)
    for_levene = np.where((for_variances == "") & (min(n, m) < 3), "fewer than 3 scores", for_variances)
    matches = [pair.matched for pair in pairs if pair.matched]
    differences = np.array([each.a - each.b for each in matches])
    t_test = "paired_t" if matches else "welch"
    deciding = np.select([diverged, for_variances == NO_SPREAD], ["mann_whitney", "permutation"], t_test)

    tests: dict[str, tuple[Callable[[Floats, Floats], two_sample.Columns], Any]] = {
        "welch": (two_sample.welch, for_variances),
        "permutation": (partial(two_sample.permutation, resamples=resamples), for_means),
        "mann_whitney": (two_sample.mann_whitney, for_ranks),
        "levene": (two_sample.levene, for_levene),
    }
    if testing.margin is not None:
        tests["equivalence"] = (partial(two_sample.equivalence, margin=testing.margin), for_variances)
    if matches:  # whose scores all have a variance, so that these are given every pair
        tests = {"paired_t": (lambda *_: paired.paired_t(differences), for_variances)} | tests
        if (margin := testing.margin) is not None:
            tests["equivalence"] = (lambda *_: paired.equivalence(differences, margin), for_variances)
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
    effect = np.where(constant, np.nan, np.abs(difference) / spread)
    # A paired test meets only the spread of the differences.
    gain = spread / differences.std(axis=1, ddof=1) if matches else 1
    detectable = (
        power.detectable_effect(n, m, testing.alpha, bool(matches)).item() if min(n, m) > 1 else np.nan
    )
    shared = pd.DataFrame([pair[:3] for pair in pairs], columns=["task", "a", "b"]).assign(
        n_a=n,
        n_b=m,
        difference=difference,
        paired=bool(matches),
        ci_low=rows[t_test]["ci_low"],
        ci_high=rows[t_test]["ci_high"],
        effect_size=effect,
        tested_effect=effect * gain,
        probability_of_improvement=rows["mann_whitney"]["statistic"] / (n * m),
        detectable_effect=detectable / gain,
    )
    higher = np.where(diverged, shared["probability_of_improvement"] - 0.5, difference) > 0
    shared[["missing_a", "missing_b"]] = missing = np.array([pair.missing for pair in pairs])
    shared[cautions.FEW_SCORES] = cautions.few_scores(rows[t_test]["p"].to_numpy(float), n, m, bool(matches))
    shared[cautions.COUNTS] = cautions.unequal_counts(a, b, resamples)
    if matches:
        shared[cautions.MISSING] = paired.at_worst(
            differences, higher, np.array([each.lost for each in matches])
        )
    else:
        shared[cautions.MISSING] = cautions.at_worst(a, b, higher, missing)
    if testing.margin is not None and matches:
        shared["p_median"] = paired.equivalent_in_the_median(differences, testing.margin)
        shared["p_mean"] = paired.equivalent_in_the_mean(differences, testing.margin)
    elif testing.margin is not None:
        shared["p_median"] = cautions.equivalent_in_the_median(a, b, testing.margin)
        shared["p_mean"] = cautions.equivalent_in_the_mean(a, b, testing.margin)
    return pd.concat(found.assign(**shared).set_axis(numbers) for found in rows.values())


def _with_sequential(table: pd.DataFrame, standing: Standing, contrasts: list[Contrast]) -> pd.DataFrame:
    """The contrasts are the first pairs. Each gets a row for the sequential test, which decides it."""
    primary = table["primary"].astype(bool)
    table.loc[primary, "verdict"] = table["pair"].map(dict(enumerate(map(standing.verdict, contrasts))))
    table.loc[primary, ["p_verdict", "seeds_to_decide"]] = np.nan
    table.loc[primary, "withheld_for"] = ""
    rows = table[primary & table["decides"]].assign(**sequential_columns(standing, contrasts), df=np.nan)
    table["decides"] &= ~primary
    return pd.concat([rows, table]).sort_values("pair", kind="stable")


def sequential_columns(standing: Standing, contrasts: list[Contrast]) -> dict[str, Any]:
    own = [standing.pairs[each] for each in contrasts]
    return {
        "test": "sequential",
        "statistic": [pair.statistic for pair in own],
        "p": [pair.p for pair in own],
        "p_adjusted": [pair.p_adjusted for pair in own],
        "p_verdict": [pair.p_adjusted for pair in own],
        "paired": [pair.paired for pair in own],
        "method": f"batches of {standing.batch}, at most {standing.budget} seeds",
        "note": "" if standing.looks else "its first batch is not finished",
    }


def _correct(table: pd.DataFrame, testing: Testing, looks: int) -> None:
    adjusted = partial(adjust, correction=testing.correction)
    joined = testing.family == "all"
    families = [table["primary"]] if joined else [table["primary"], table["test"]]
    table["p_adjusted"] = adjusted(table["p"], families)
    if not joined:  # the t tests that decide are one family, whether they are paired or not
        t_tests = table["test"].eq("paired_t") | (table["test"].eq("welch") & ~table["paired"])
        table.loc[t_tests, "p_adjusted"] = adjusted(table["p"].where(t_tests), [table["primary"]])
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
    for (size, matched), family in pairs.groupby(["family_size", "paired"]):
        needed = partial(power.seeds_needed, family["tested_effect"], paired=bool(matched))
        pairs.loc[family.index, "seeds_needed"] = needed(testing.alpha)
        level = testing.alpha / max(int(str(size)), 1)
        past_floor = np.maximum(np.ceil(np.log2(2 / level) / 2), family[["n_a", "n_b"]].min(axis=1) + 1)
        seeds = np.maximum(needed(level), past_floor)
        pairs.loc[family.index, "seeds_to_decide"] = seeds.where(
            family["verdict"].eq("undecided") & family["withheld_for"].ne(cautions.MISSING)
        )
    for column in ("verdict", "seeds_needed", "seeds_to_decide"):
        table[column] = table["pair"].map(pairs[column])
