"""What a report found, and how, in plain words."""

from typing import Any

import numpy as np
import pandas as pd

from worldsweep.analysis.options import Testing, Unit
from worldsweep.analysis.results import Results, Standing, listing
from worldsweep.analysis.stats import cautions

MOST, FEW = 15, 3  # sentences of one kind; and of undecided pairs, where there are several tasks
TEST_NAMES = {
    "welch": "Welch's t test",
    "paired_t": "the paired t test",
    "permutation": "the permutation test",
    "mann_whitney": "the Mann-Whitney test",
    "sequential": "the sequential test",
}
STOPPED = (
    "Seeds were added until each pair was decided. The verdicts allow for that. The intervals and the "
    "other tests do not, and a difference that stopped a study early tends to be overstated."
)
UNPAIRED = (
    "{} comparison(s) on single tasks are not paired. That takes two seeds in common, no run that diverged "
    "or is from another tool, and differences that vary."
)
WITHHELD = {
    cautions.FEW_SCORES: "So few {unit}s can still fall this far apart by luck.",
    cautions.COUNTS: "With such unequal counts of {unit}s, that p is too small.",
    cautions.SPREADS: "If one method varies more than the other, that p is too small.",
    cautions.MISSING: "The runs that have no score could overturn that.",
    cautions.STOPPING: "That p does not allow for the seeds having been added until the study was decided.",
}
CORRECTIONS = {"holm": "Holm's correction", "bonferroni": "Bonferroni's correction", "none": "no correction"}


def number(value: Any) -> str:
    """Three significant figures and at least one decimal, with an exponent only if it is extreme."""
    if pd.isna(value):
        return ""
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.2e}"
    decimals = max(1, 2 - int(np.floor(np.log10(abs(value or 0.1)))))
    return f"{value:z.{decimals}f}"


def probability(p: Any) -> str:
    return "" if pd.isna(p) else f"{p:.1e}" if p < 0.001 else f"{p:.3f}"


def answer(results: Results, pairs: pd.DataFrame) -> str:
    """The primary comparisons in one sentence."""
    if pairs["verdict"].eq("untested").all():
        return "These scores allow no comparison."
    held = pairs[pairs["verdict"].isin(["higher", "lower"])]
    across = " across tasks" * ("tasks" in pairs)
    if held.empty:
        if pairs["verdict"].str.endswith("equivalent").all():
            return f"Each pair that was compared is {max(pairs['verdict'])} to within the margin{across}."
        return f"No difference is shown{across}, which does not mean that there is none."
    a_wins = held["verdict"] == "higher"
    winners, losers = held["a"].where(a_wins, held["b"]), held["b"].where(a_wins, held["a"])
    best = winners.value_counts().index[0]
    count = f"{len(held)} of the {len(pairs)} comparisons show{'s' * (len(held) == 1)} a difference"
    if pairs["task"].nunique() > 1:
        return f"{count}."
    beaten = listing(map(results.label, losers[winners == best]), 4)
    claim = f"{results.label(best)} scores higher than {beaten}{across}"
    return f"{claim}." if len(pairs) == 1 else f"{claim}; in all, {count}."


def findings(
    results: Results, comparisons: pd.DataFrame, across: pd.DataFrame, testing: Testing, unit: Unit
) -> dict[str, list[str]]:
    """Sentences under headings. Exploratory comparisons are not findings."""
    pairs = comparisons[comparisons["decides"].astype(bool) & comparisons["primary"].astype(bool)]
    pairs = pairs.sort_values(["p_verdict", "p"], kind="stable")
    several_tasks = results.scores["task"].nunique() > 1
    found = {} if across.empty else {"Across tasks": _across_tasks(across, results, testing, unit)}
    for heading, verdicts in [
        ("Differences that hold", ["higher", "lower"]),
        (f"Equivalent to within {testing.margin}", ["equivalent"]),
        (f"Typical runs are equivalent to within {testing.margin}", ["typically equivalent"]),
        ("Undecided, which does not mean the same", ["undecided"]),
        ("Could not be tested", ["untested"]),
    ]:
        rows = pairs[pairs["verdict"].isin(verdicts)]
        if not across.empty and verdicts[0] in ("undecided", "untested") and len(rows) > FEW:
            found[heading] = [f"{len(rows)} of the {len(pairs)} comparisons on single tasks."]
            continue
        found[heading] = _shortened(
            [
                (f"On {row.task}: " if several_tasks else "") + _sentence(row, results, testing, unit)
                for row in rows.head(MOST).itertuples()
            ],
            len(rows),
            "in comparisons.csv",
        )
    if comparisons.empty:
        found["Could not be tested"] = ["No task has two conditions to compare."]
    elif across.empty and unit == "seed" and (pairs[["n_a", "n_b"]].max(axis=1) == 1).all():
        found["Could not be tested"].append(
            "Each condition has one run. Add seeds; or, to compare these very models, use --unit episode."
        )
    found["Left out of the scores"] = [f"{text.rstrip('.')}." for text in results.left_out]
    found["Keep in mind"] = results.notes
    if standing := results.standing:
        going_on = (
            ["The study is not finished: run the same `worldsweep decide` again."]
            if standing.wanted()
            else []
        )
        found["Keep in mind"] = [*going_on, STOPPED, *results.notes]
    if testing.paired and (unpaired := (~pairs["paired"].astype(bool) & pairs["p"].notna()).sum()):
        found["Keep in mind"] = [*found["Keep in mind"], UNPAIRED.format(unpaired)]
    if unit == "episode":
        warning = "The sample is the episode, so this compares these trained models, and not the methods."
        found["Keep in mind"] = [warning, *results.notes]
    return {heading: sentences for heading, sentences in found.items() if sentences}


def _across_tasks(across: pd.DataFrame, results: Results, testing: Testing, unit: Unit) -> list[str]:
    """Each difference that holds. A few other pairs are listed too, and many are only counted."""
    across = across.sort_values("p", kind="stable")
    holds = ~across["verdict"].isin(["undecided", "untested"])
    listed = across if (~holds).sum() <= FEW else across[holds]
    sentences = [_sentence_across(row, results, testing, unit) for row in listed.head(MOST).itertuples()]
    sentences = _shortened(sentences, len(listed), "in comparisons.csv")
    if rest := len(across) - len(listed):
        sentences.append(f"{rest} of the {len(across)} pairs are undecided, which does not mean the same.")
    return sentences


def _sentence_across(row: Any, results: Results, testing: Testing, unit: Unit) -> str:
    """About the one that is ahead."""
    a, b = results.label(row.a), results.label(row.b)
    if row.verdict == "untested":
        return f"{b} against {a}: {row.note}."
    tasks = f"{row.tasks} task{'s' * (row.tasks != 1)}"
    if row.verdict.endswith("equivalent"):
        return f"{a} and {b} are typically equivalent to within {testing.margin}, in their mean over {tasks}."
    share, low, high = row.probability_of_improvement, row.ci_low, row.ci_high
    if np.isnan(low):  # as when every score ties
        return f"{b} against {a} is {row.verdict}."
    if {"higher": False, "lower": True}.get(row.verdict, share <= 0.5):
        a, b, share, low, high = b, a, 1 - share, 1 - high, 1 - low
    claim = f"{a} against {b} is undecided" if row.verdict == "undecided" else f"{a} is better than {b}"
    text = (
        f"{claim} over {tasks}: on the same task{' and seed' * row.paired}, one of its "
        f"{'run' if unit == 'seed' else unit}s beats one of the other's {share:.0%} of the time "
        f"(95% interval {low:.0%} to {high:.0%}; adjusted p = {probability(row.p_adjusted)})."
    )
    if row.withheld_for:
        return f"{text} {WITHHELD[row.withheld_for].format(unit=unit)}"
    return text + f" With so few {unit}s, no scores could decide it." * bool(row.note)


def _shortened(sentences: list[str], total: int, where: str) -> list[str]:
    return sentences + ([f"{total - len(sentences)} more are {where}."] if total > len(sentences) else [])


def _sentence(row: Any, results: Results, testing: Testing, unit: Unit) -> str:
    """About b, since a is the baseline if there is one."""
    a, b = results.label(row.a), results.label(row.b)
    if row.verdict == "untested":
        return f"{b} against {a}: {row.note}."
    p = f"adjusted p = {probability(row.p_adjusted)}"
    if row.test != "welch":
        p += f" by {TEST_NAMES[row.test]}"
    if np.isnan(row.difference):
        verb = {"higher": "ranks lower than", "lower": "ranks higher than"}.get(row.verdict, "against")
        return (
            f"{b} {verb} {a}, with diverged runs last: one of its runs beats one of the other's "
            f"{1 - row.probability_of_improvement:.0%} of the time ({p})."
            + (" " + WITHHELD[row.withheld_for].format(unit=unit) if row.withheld_for else "")
        )
    sign = {"higher": 1, "lower": -1}.get(row.verdict, 1 if row.difference > 0 else -1)
    low, high = sorted([sign * row.ci_low, sign * row.ci_high])
    interval = "" if np.isnan(low) else f"95% interval {number(low)} to {number(high)}; "
    size = f"{number(sign * row.difference)} {'lower' if sign > 0 else 'higher'} than {a} ({interval}{p})."
    if row.verdict.endswith("equivalent"):
        unseen = cautions.unseen_share(min(row.n_a, row.n_b), testing.alpha)
        return (
            f"{b} scores {size} So many {unit}s cannot rule out a failure that strikes up to {unseen:.0%} of "
            "runs" + (", so the means may still differ." if row.verdict != "equivalent" else ".")
        )
    if row.verdict != "undecided":
        return f"{b} scores {size}"
    text = f"{b} scored {size}"
    if row.withheld_for:
        text += " " + WITHHELD[row.withheld_for].format(unit=unit)
    elif row.missing_a or row.missing_b:
        text += f" That leaves out {row.missing_a + row.missing_b} run(s) with no score."
    if np.isnan(row.seeds_to_decide):
        return text
    if row.seeds_to_decide > 1000:
        return f"{text} Deciding so small a difference would take over 1,000 {unit}s each."
    return f"{text} If it is real, about {row.seeds_to_decide:.0f} {unit}s each would decide it."


def method_across_tasks(results: Results, across: pd.DataFrame, testing: Testing) -> str:
    seed = (
        " and seed"
        if across["paired"].all()
        else ", and for paired runs the same seed" * bool(across["paired"].any())
    )
    meaning = (
        "P(A > B) is the probability of improvement: the chance that a run of A beats a run of B on the "
        f"same task{seed}."
    )
    if results.standing:
        return f"{meaning} {_sequential(results.standing)}."
    corrected = _corrected(testing, int(across["p"].count()), "primary comparison")
    return f"{meaning} Two-sided stratified Mann-Whitney test with {corrected}."


def _sequential(standing: Standing) -> str:
    kind = "paired " * all(pair.paired for pair in standing.pairs.values())
    corrected = _corrected(Testing(alpha=standing.alpha), len(standing.pairs), "primary comparison")
    return (
        f"Two-sided {kind}group-sequential permutation test, in batches of {standing.batch} up to "
        f"{standing.budget} seeds, with {corrected}"
    )


def _corrected(testing: Testing, family: int, member: str) -> str:
    over = "" if testing.correction == "none" else f" over {family} {member}{'s' * (family != 1)}"
    return f"{CORRECTIONS[testing.correction]}{over}, at the {testing.alpha:g} level"


def method(results: Results, comparisons: pd.DataFrame, testing: Testing, unit: Unit, kind: str) -> str:
    """One sentence for a caption: the test, the correction and n."""
    if results.standing and not results.standing.tasks:
        return f"{_sequential(results.standing)}; {sample_size(results, unit)}."
    pairs = comparisons[comparisons["decides"].astype(bool)]
    counted = comparisons if testing.family == "all" else pairs
    family = int(counted.loc[counted["primary"].astype(bool), "p"].notna().sum())
    members = "test" if testing.family == "all" else "comparison"
    main = (
        "paired_t" if pairs["test"].eq("paired_t").any() and not pairs["test"].eq("welch").any() else "welch"
    )
    causes = {
        "paired_t": "their runs are paired by seed",
        "mann_whitney": "a run diverged",
        "permutation": "neither condition varies",
    }
    others = "".join(
        f" Pairs marked {test} are decided by {TEST_NAMES[test]}, because {cause}."
        for test, cause in causes.items()
        if test != main and (pairs["test"] == test).any()
    )
    corrected = _corrected(testing, family, f"{kind} {members}")
    name = TEST_NAMES[main].removeprefix("the ")
    return f"Two-sided {name} with {corrected}; {sample_size(results, unit)}.{others}"


def sample_size(results: Results, unit: Unit) -> str:
    sizes = results.scores.groupby(["condition", "task"]).size()
    span = f"{sizes.min()}" if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
    return f"n = {span} {unit}{'s' * (span != '1')} per condition"
