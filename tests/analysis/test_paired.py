"""Runs that the design pairs by their seed."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures import write_run
from paired_rates import differences
from scipy import stats
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import ttost_paired

from worldsweep.analysis import Contrast, Reading, ReportError, Testing, compare, compare_across_tasks, read
from worldsweep.analysis.readers.experiments import Design, Record
from worldsweep.analysis.selection import Missing, Selection
from worldsweep.analysis.stats.stratified import paired_test

WELCH = Testing(tests=("welch",))  # since the permutation test is slow
PAIRED = replace(WELCH, paired=True)
LUCK = 100 * np.random.default_rng(0).normal(size=10)  # of each seed, which both conditions share
LEADS = 5 + np.random.default_rng(1).normal(size=10)


def seeded(**conditions):
    """NaN is a run that failed, and -inf one that diverged."""
    rows = [(name, "train", *each) for name, own in conditions.items() for each in enumerate(own)]
    table = pd.DataFrame(rows, columns=["condition", "task", "seed", "score"])
    scores = table.dropna().assign(diverged=lambda rows: np.isinf(rows["score"]))
    Selection(tuple(Missing(*row[:3], True) for row in rows if np.isnan(row[3]))).mark(scores)
    return scores


def deciding(scores, testing=PAIRED):
    (row,) = compare(scores, testing).query("decides and primary").itertuples()
    return row


@pytest.mark.parametrize("seed", range(4))
def test_its_figures_are_those_of_plain_calls_whatever_the_order_of_rows(seed):
    random = np.random.default_rng(seed)
    a, b = 3 * random.normal(size=4 + seed) + random.normal([[1], [0]], size=(2, 4 + seed))
    scores = seeded(a=a, b=[*b, 99]).sample(frac=1, random_state=seed)
    rows = compare(scores, Testing("a", paired=True, margin=2, tests=("welch",))).set_index("test")
    row, expected = rows.loc["paired_t"], stats.ttest_rel(a, b)
    assert rows.index[rows["decides"]].tolist() == ["paired_t"]
    assert row[["statistic", "p", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [*expected, *expected.confidence_interval()]
    )
    assert rows.p["equivalence"] == pytest.approx(ttost_paired(a, b, -2, 2)[0])
    power = TTestPower().power(
        abs(np.mean(a - b)) / np.std(a - b, ddof=1), row.seeds_needed - np.array([1, 0]), 0.05
    )
    assert power[0] < 0.8 <= power[1]


def test_pairing_finds_a_lead_that_the_seeds_luck_hides_but_only_if_it_was_asked_for():
    scores = seeded(a=LUCK + LEADS, b=LUCK)
    assert (deciding(scores).verdict, deciding(scores, WELCH).verdict) == ("higher", "undecided")
    assert (
        deciding(seeded(a=LUCK + LEADS - 5, b=LUCK), replace(PAIRED, margin=3)).verdict
        == "typically equivalent"
    )


def test_two_ways_of_acting_are_always_paired_and_share_a_family_with_other_pairs():
    greedy = seeded(a=LUCK).assign(task="train/noplan")
    scores = pd.concat([seeded(a=LUCK + LEADS, b=LUCK), greedy])
    primary = Contrast("train", "a", "a", "", "noplan"), Contrast("train", "a", "b")
    ways, others = compare(scores, replace(WELCH, primary=primary)).query("decides and primary").itertuples()
    assert (ways.test, ways.verdict, others.test) == ("paired_t", "higher", "welch")
    assert ways.p_adjusted == pytest.approx(2 * stats.ttest_rel(LUCK + LEADS, LUCK).pvalue)


@pytest.mark.parametrize(("failed", "verdict"), [(1, "higher"), (2, "undecided")])
def test_a_seed_with_a_missing_run_counts_against_the_winner(failed, verdict):
    row = deciding(seeded(a=np.where(np.arange(10) < failed, np.nan, LUCK + LEADS), b=LUCK))
    assert (row.verdict, row.n_b) == (verdict, 10 - failed)
    assert row.p_verdict == pytest.approx(stats.binomtest(10 - failed, 10).pvalue)


@pytest.mark.parametrize(("a", "test"), [([-np.inf, *LUCK[1:]], "mann_whitney"), (LUCK + 0.1, "welch")])
def test_where_no_paired_t_test_can_be_made_the_unpaired_tests_decide(a, test):
    row = deciding(seeded(a=a, b=LUCK))
    assert (row.test, row.paired) == (test, False)


@pytest.mark.parametrize("seed", range(10))
def test_across_tasks_it_is_exact_with_ties_diverged_runs_and_shared_runs(seed):
    random = np.random.default_rng(seed)
    strata = [
        tuple(random.choice([-np.inf, 0, 1, 2, 3], (2, 3, tasks))) for tasks in random.integers(1, 4, 2)
    ]
    wins = np.array(
        [
            [np.sum((x > y) + (x == y) / 2), np.sum((y > x) + (x == y) / 2)]
            for a, b in strata
            for x, y in zip(a, b, strict=True)
        ]
    )
    totals = np.array([sum(each) for each in product(*wins)])  # each seed's runs on either side
    found = paired_test(strata)
    assert found.probability_of_improvement == pytest.approx(totals[0] / wins.sum())
    assert found.p == pytest.approx(
        min(1, 2 * min((totals <= totals[0]).mean(), (totals >= totals[0]).mean()))
    )
    assert found.ci_low <= found.probability_of_improvement <= found.ci_high


def test_only_our_own_runs_are_paired():
    for (augment, lead), task, seed in product([("none", 0), ("shift", 1)], "AB", range(3)):
        write_run(
            "s", augment, seed, 10 * seed + lead, name=f"{augment}-{task}", env={"name": "gym", "id": task}
        )
    Path("s/experiment.json").write_text(Record(design=Design(paired=True)).model_dump_json())
    rows = [("theirs", task, seed, 10 * seed + 2) for task in "AB" for seed in range(3)]
    pd.DataFrame(rows, columns=["method", "task", "seed", "score"]).to_csv("theirs.csv", index=False)
    results = read(["s", "theirs.csv"])
    table = compare_across_tasks(results.scores, Testing(paired=results.paired))
    assert table["paired"].tolist() == [True, False, False]
    assert table["p"][0] == pytest.approx(stats.binomtest(0, 6).pvalue)
    with pytest.raises(ReportError, match="own runs"):
        compare(read(["theirs.csv"]).scores, PAIRED)
    with pytest.raises(ReportError, match="one score for each seed"):
        compare(read(["s"], Reading(unit="episode")).scores, PAIRED)


@pytest.mark.parametrize(
    "design",
    [("two-peaked", 0, 3, 1, 1000), ("spreads 4:1", 0.8, 5, 1, 1000), ("shared runs", 0.8, 8, 2, 200)],
)
def test_identical_methods_seldom_get_a_paired_verdict(design):
    assert differences(*design, np.random.default_rng(0)) <= 0.06
