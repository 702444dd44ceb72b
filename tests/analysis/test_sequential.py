"""The group-sequential test, and reports on studies that it ran."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures import write_run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sequential_rates import RULES, rates
from statsmodels.stats.multitest import multipletests

from worldsweep.analysis import Contrast, Reading, ReportError, Testing, compare, read, write_report
from worldsweep.analysis.stats.decisions import Decision, Rules, judge
from worldsweep.analysis.stats.sequential import sequential

LEVELS = np.arange(1, 71) / 70


@given(st.lists(st.integers(0, 9), min_size=8, max_size=8))
def test_with_one_look_it_is_the_exact_permutation_test(scores):
    a, b = np.reshape(scores, (2, 1, 4)).astype(float)
    exact = stats.permutation_test((a[0], b[0]), lambda x, y: abs(x.sum() - y.sum()), alternative="greater")
    ((p, difference),) = sequential(a, b, 1, LEVELS, 700)
    assert (p, difference) == pytest.approx((exact.pvalue, a.mean() - b.mean()))


def test_of_all_the_ways_that_scores_could_have_fallen_it_rejects_its_share():
    """Under the null hypothesis these 400 are equally likely."""
    batches, levels = np.random.default_rng(0).lognormal(size=(2, 6)), np.array([0.1, 0.3])
    splits = [[*first, *sorted({*range(6)} - {*first})] for first in combinations(range(6), 3)]
    dealt = [np.take_along_axis(batches, np.array(each), 1) for each in product(splits, repeat=2)]
    p = np.array([[p for p, _ in sequential(each[:, :3], each[:, 3:], 2, levels, 8000)] for each in dealt])
    assert (p[:, 0] <= 0.1).mean() == 0  # the rarest split is 1 in 10, and half the level may be spent
    assert (p[:, 0] <= 0.3).mean() == 0.1
    assert 0.08 <= (p[:, 1] <= 0.1).mean() <= 0.1
    assert 0.25 <= (p[:, 1] <= 0.3).mean() <= 0.3


def test_identical_methods_are_seldom_called_different_and_a_large_effect_takes_few_seeds():
    random = np.random.default_rng(1)
    assert rates("two-peaked", [0, 0], 100, random)[0] <= 0.09  # 0.05, and two standard errors
    false, found, seeds = rates("normal", [0, 2], 30, random)
    assert (false, found) == (0, 1)
    assert seeds <= RULES.budget / 2


def test_the_correction_is_holms():
    scores = np.random.default_rng(0).normal(size=(4, 6, 5)) + np.array([0, 0.2, 0.7, 3])[:, None, None]
    outcomes = judge(RULES, list(combinations(scores, 2)))[1]
    expected = multipletests([each.p for each in outcomes], method="holm")[1]
    assert [each.p_adjusted for each in outcomes] == pytest.approx(expected)


def test_diverged_runs_rank_last_and_constant_scores_decide_nothing():
    steady, flat = np.random.default_rng(0).normal(size=(6, 5)), np.zeros((6, 5))
    unstable = np.where(np.arange(5) < 1, 1e6, np.full((6, 5), -np.inf))
    _, (first, second) = judge(RULES, [(steady, unstable), (flat, flat)])
    assert (first.p_adjusted <= 0.05, first.statistic > 0) == (True, True)
    assert (second.looks, second.p_adjusted) == (6, 1)


def decided_study(**scores):
    for name, own in scores.items():
        for seed, score in enumerate(own):
            write_run("study", name, seed, score)
    contrasts = [Contrast("train", f"planet-{a}", f"planet-{b}") for a, b in combinations(scores, 2)]
    rules = Rules(batch=5, budget=15, alpha=0.05, first_seed=0)
    Path("study/decision.json").write_text(
        Decision(rules=rules, scored="return", contrasts=contrasts, welch=True).model_dump_json()
    )


def test_a_report_follows_the_test_that_chose_the_seeds():
    alike = np.random.default_rng(0).normal(size=(2, 17))
    decided_study(far=90 + alike[0, :10], none=alike[0], mirror=alike[1])
    write_report(results := read(["study"]), "report")
    assert results.standing.wanted() == []
    rows = pd.read_csv("report/comparisons.csv").query("decides")
    assert rows["test"].tolist() == ["sequential"] * 3
    assert rows["verdict"].tolist() == ["higher", "higher", "undecided"]
    assert rows["n_b"].tolist() == [10, 10, 15]  # as decided, and never past the budget
    assert (
        "group-sequential permutation test, in batches of 5 up to 15" in Path("report/tables.tex").read_text()
    )
    with pytest.raises(ReportError, match="takes no --alpha"):
        write_report(results, "report", Testing(correction="none"))
    assert read(["study"], Reading(metric="return")).standing
    for other in (Reading(unit="episode"), Reading(metric="length")):
        assert any("too ready" in note for note in read(["study"], other).notes)


@pytest.mark.parametrize(("seeds", "verdict"), [(4, "untested"), (9, "undecided")])
def test_a_batch_counts_only_when_it_is_whole(seeds, verdict):
    decided_study(none=np.arange(seeds), mirror=[1.5, *(50 + np.arange(seeds))][:seeds])
    results = read(["study"])
    assert results.standing.wanted() == ["planet-none", "planet-mirror"]
    assert set(compare(results.scores, standing=results.standing)["verdict"]) == {verdict}
