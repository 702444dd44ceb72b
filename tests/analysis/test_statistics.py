import itertools

import numpy as np
import pandas as pd
import pytest
from error_rates import SHAPES, false_verdicts, simulated
from fixtures import published, table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.weightstats import ttost_ind

from worldsweep.analysis import (
    Reading,
    ReportError,
    Testing,
    aggregate,
    compare,
    pool,
    profiles,
    read,
    summarise,
)

sample = st.lists(st.integers(-40, 40).map(lambda n: n / 10), min_size=3, max_size=6).filter(
    lambda xs: len(set(xs)) > 2
)


def by_test(scores, **testing):
    return compare(scores, Testing(**testing)).set_index("test")


@given(sample, sample)
def test_a_pairs_figures_are_those_of_plain_calls(a, b):
    rows = by_test(table(a=a, b=b), margin=1.5)
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert rows.loc["welch", ["statistic", "p"]].tolist() == pytest.approx(list(welch))
    assert rows.loc["welch", ["ci_low", "ci_high"]].tolist() == pytest.approx(
        list(welch.confidence_interval())
    )
    assert rows.p["mann_whitney"] == pytest.approx(stats.mannwhitneyu(a, b).pvalue)
    assert rows.p["levene"] == pytest.approx(stats.levene(a, b, center="median").pvalue)
    assert rows.p["equivalence"] == pytest.approx(ttost_ind(a, b, -1.5, 1.5, usevar="unequal")[0])
    spread = np.sqrt((np.var(a, ddof=1) + np.var(b, ddof=1)) / 2)
    assert rows.effect_size["welch"] == pytest.approx(abs(np.mean(a) - np.mean(b)) / spread)
    wins = np.mean([(x > y) + (x == y) / 2 for x in a for y in b])
    assert rows.probability_of_improvement["welch"] == pytest.approx(wins)

    tenths = [round(10 * x) for x in a + b]  # whole numbers, so that ties are exact
    sums = np.array([sum(group) for group in itertools.combinations(tenths, len(a))])
    assert rows.p["permutation"] == pytest.approx(
        min(1, 2 * min((sums <= sums[0]).mean(), (sums >= sums[0]).mean()))
    )


@settings(max_examples=10)
@given(sample, sample, sample)
def test_a_pair_does_not_depend_on_its_neighbours_or_the_order_of_rows(a, b, c):
    alone = by_test(table(a=a, b=b))
    among = compare(table(a=a[::-1], b=b, c=c)).query("a == 'a' and b == 'b'").set_index("test")
    np.testing.assert_allclose(among["p"], alone["p"])


@pytest.mark.parametrize(
    ("file", "other", "t", "p", "permutation", "levene", "levene_p"),
    [
        (1, "translate", 0.027, 0.979, 0.98, 3.072, 0.088),
        (1, "mirror(2x)", 5.698, 0.000005, 0.00001, 2.784, 0.103),
        (1, "mirror", 1.758, 0.0886, 0.08, 1.225, 0.275),
        (2, "mirror", -0.107, 0.915, 0.92, 2.657, 0.112),
    ],
)
def test_van_brees_tables(file, other, t, p, permutation, levene, levene_p):
    scores = read([published(f"van-bree-table{file}.csv")], Reading(unit="episode")).scores
    rows = compare(scores, Testing(baseline="no aug")).query("b == @other").set_index("test")
    assert rows.statistic[["welch", "levene"]].tolist() == pytest.approx([t, levene], abs=5e-4)
    assert rows.p[["welch", "levene"]].tolist() == pytest.approx([p, levene_p], abs=5e-4, rel=0)
    assert rows.p["permutation"] == pytest.approx(permutation, rel=0.05, abs=2e-5)


def test_van_brees_nine_tests_and_first_nine_episodes():
    scores = read([published("van-bree-table1.csv")], Reading(unit="episode")).scores
    testing = Testing(
        "no aug", correction="bonferroni", family="all", tests=("welch", "permutation", "levene")
    )
    rows = compare(scores, testing)
    np.testing.assert_allclose(rows["p_adjusted"], np.minimum(1, 9 * rows["p"]))
    assert set(rows.query("verdict != 'undecided'")["b"]) == {"mirror(2x)"}
    early = compare(scores[scores["episode"].astype(int) <= 9]).iloc[0]
    assert (early.b, round(early.statistic, 3), round(early.p, 3)) == ("translate", -2.185, 0.045)


def test_holm_corrects_each_test_and_keeps_exploratory_comparisons_apart():
    random = np.random.default_rng(0)
    scores = pd.concat(
        table(**{name: random.normal(shift, size=6) for shift, name in enumerate("abc")}).assign(task=task)
        for task in ("train", "ALE/Pong", "train/noplan")
    )
    rows = compare(scores)
    assert set(rows.query("not primary")["task"]) == {"train/noplan"}
    for (primary, _), family in rows.groupby(["primary", "test"]):
        family = family.sort_values("p")
        assert len(family) == (6 if primary else 3)
        expected = np.maximum.accumulate(family["p"] * np.arange(len(family), 0, -1)).clip(upper=1)
        np.testing.assert_allclose(family["p_adjusted"], expected)


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ([1.0], [2.0, 3.0], "fewer than 2"),
        ([0.0] * 5, [0.0] * 5, "no variance"),
        ([0.1] * 3, [0.1] * 7, "no variance"),
    ],
)
def test_a_reason_stands_where_there_can_be_no_p(a, b, reason):
    rows = by_test(table(a=a, b=b))
    assert rows["p"].isna().all()
    assert rows["note"].str.contains(reason).all()
    assert set(rows["verdict"]) == {"untested"}


def test_always_against_never_is_decided_by_permutation():
    rows = by_test(table(a=[1.0] * 5, b=[0.0] * 5))
    assert np.isnan(rows.p["welch"])
    assert (rows.p["permutation"], rows.verdict["welch"]) == (pytest.approx(2 / 252), "higher")


def test_diverged_runs_rank_last_and_ranks_decide():
    scores = table(steady=range(10, 18), unstable=[100, *[np.nan] * 7]).assign(
        diverged=lambda rows: rows.score.isna()
    )
    rows = by_test(scores)
    assert rows.index[rows["decides"]].tolist() == ["mann_whitney"]
    assert rows.p["mann_whitney"] == pytest.approx(stats.mannwhitneyu(range(10, 18), [100] + [0] * 7).pvalue)
    assert np.isnan(rows.p["welch"])
    assert rows.verdict["welch"] == "higher"
    assert summarise(scores).loc[1, ["n", "diverged"]].tolist() == [1, 7]


def test_tests_that_cannot_reach_significance_say_so():
    rows = by_test(table(a=[1, 2, 4], b=[101, 102, 105]))
    assert rows["note"].str.contains("cannot reach").tolist() == [False, True, True, True]
    assert rows.verdict["welch"] == "lower"


def test_equivalence_needs_a_margin():
    scores = table(a=np.linspace(-1, 1, 30), b=np.linspace(-1, 1.1, 30))
    assert by_test(scores).verdict["welch"] == "undecided"
    assert by_test(scores, margin=0.5).verdict["welch"] == "equivalent"


@pytest.mark.parametrize("shift", [0.05, 0.4, 1.0, 2.5])
def test_power_is_statsmodels(shift):
    base = stats.zscore(np.arange(5.0), ddof=1)
    row, analysis = by_test(table(a=base, b=base + shift)).loc["welch"], TTestIndPower()
    assert row.seeds_needed == np.ceil(analysis.solve_power(shift, alpha=0.05, power=0.8))
    assert analysis.power(row.detectable_effect, 5, 0.05) == pytest.approx(0.8, abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "seeds", "conditions"),
    [(shape, *size) for shape in SHAPES for size in [(3, 2), (3, 4), (5, 3)]],
)
def test_identical_methods_are_seldom_called_different(shape, seeds, conditions):
    rates = false_verdicts(simulated(shape, seeds, conditions, 2000, np.random.default_rng(1)))
    assert rates["verdict"] <= 0.06
    assert (shape, conditions) != ("two-peaked", 4) or rates["welch"] > 0.1


def test_the_summary_of_a_known_sample():
    curves = pd.DataFrame(
        {"condition": "a", "task": "default", "seed": 0, "x": [0, 1, 4], "score": [0.0, 2.0, 4.0]}
    )
    row = summarise(table(a=[1, 2, 3, 4, 6, 8, 9, 39]), curves).iloc[0]
    assert row[["n", "mean", "median", "iqm", "auc"]].tolist() == [8, 9, 5, 5.25, 2.5]
    assert row.sd == pytest.approx(np.sqrt(1084 / 7))
    assert row.ci_high - 9 == pytest.approx(2.364624 * row.sd / np.sqrt(8))


def two_tasks(scale):
    return pd.concat(
        [
            table(a=[1, 2, 3], b=[3, 4, 5]).assign(task="x"),
            table(a=np.multiply([2, 2, 6], scale), b=np.multiply([4, 5, 6], scale)).assign(task="y"),
        ]
    )


def test_tasks_on_different_scales_are_normalised():
    assert pool(two_tasks(1))[0]["score"].max() == 6
    pooled, how = pool(two_tasks(100))
    assert pooled["score"].tolist() == [0, 0.25, 0.5, 0.5, 0.75, 1, 0, 0, 1, 0.5, 0.75, 1]
    assert "scaled" in how
    assert profiles(pooled, np.array([0.5]))["share"].tolist() == pytest.approx([1 / 6, 4 / 6])


def test_the_bootstrap_resamples_within_tasks():
    scores = pd.concat([table(a=[0, 0, 0]).assign(task="x"), table(a=[1, 1, 1]).assign(task="y")])
    assert aggregate(scores).loc[0, ["iqm", "ci_low", "ci_high"]].tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("scores", "testing", "message"),
    [
        (table(a=[1, np.inf]), Testing(), "row 1"),
        (table(a=[1, 2]).assign(seed=0), Testing(), "second score"),
        (table(a=[1, 2]), Testing(alpha=5), "alpha"),
        (table(a=[1, 2]), Testing(baseline="z"), "not among"),
        (table(**{f"c{n}": [1] for n in range(400)}), Testing(), "past the limit"),
    ],
)
def test_bad_tables_and_options_are_refused(scores, testing, message):
    with pytest.raises(ReportError, match=message):
        compare(scores, testing)
