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
from sequential_rates import RULES, outcomes, rates
from statsmodels.stats.multitest import multipletests

from worldsweep.analysis import (
    Contrast,
    Reading,
    ReportError,
    Testing,
    compare,
    compare_across_tasks,
    read,
    write_report,
)
from worldsweep.analysis.stats.decisions import Decision, Rules, judge
from worldsweep.analysis.stats.sequential import Layout, sequential
from worldsweep.analysis.stats.stratified import paired_test, stratified_test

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


@pytest.mark.parametrize("seed", range(3))
def test_with_one_look_pairs_and_tasks_get_their_exact_tests(seed):
    a, b = np.random.default_rng(seed).normal([[[[0.7]]], [[[0]]]], size=(2, 1, 4, 3))
    levels = np.arange(1, 201) / 200
    exact = stats.permutation_test((a[0, :, 0] - b[0, :, 0],), np.mean, permutation_type="samples")
    ((p, difference),) = sequential(a[..., 0], b[..., 0], 1, levels, 1600, Layout(paired=True))
    assert (p, difference) == pytest.approx((exact.pvalue, exact.statistic), abs=0.005)
    strata = [(a[0, :, :2], b[0, :, :2]), (a[0, :, 2:], b[0, :, 2:])]
    for is_paired, test in [(False, stratified_test), (True, paired_test)]:
        ((p, lead),), exact = sequential(a, b, 1, levels, 20_000, Layout(is_paired, (2, 1))), test(strata)
        assert lead == pytest.approx(exact.probability_of_improvement - 0.5)
        assert p == pytest.approx(exact.p, abs=0.015)


@pytest.mark.parametrize("design", ["paired", "6 tasks, batches of 3"])
def test_other_designs_seldom_err_and_stop_early_within_a_margin(design):
    random = np.random.default_rng(0)
    different, equivalent, seeds = outcomes(design, "normal", 12, random, margin=1.5)
    assert (different <= 1 / 12, equivalent >= 11 / 12, seeds <= 12) == (True, True, True)
    assert outcomes(design, "normal", 12, random, lead=1.5, margin=1.5)[:2].tolist() == [1, 0]


def test_pairs_need_more_seeds_to_reach_a_verdict_and_tasks_fewer():
    rules = Rules(batch=3, budget=3, alpha=0.11, first_seed=0)
    rules.check_reach(1, Layout())
    rules.check_reach(1, Layout(paired=True, groups=(1, 1)))
    for layout in (Layout(paired=True), Layout(paired=True, groups=(2,))):
        with pytest.raises(ReportError, match="can never be decided"):
            rules.check_reach(1, layout)


def gym_decision(contrasts, **more):
    for (name, lead), task, seed in product([("none", 0), ("shift", 10)], "AB", range(6)):
        write_run("study", name, seed, lead + seed, name=f"{name}-{task}", env={"name": "gym", "id": task})
    rules = Rules(batch=3, budget=9, alpha=0.05, first_seed=0)
    decision = Decision(rules=rules, scored="return", contrasts=contrasts, welch=True, **more)
    Path("study/decision.json").write_text(decision.model_dump_json())


def test_a_study_that_began_with_a_verdict_on_each_task_keeps_those():
    gym_decision([Contrast(f"{task} train", f"none-{task}", f"shift-{task}") for task in "AB"])
    standing = read(["study"]).standing
    assert [*standing.pairs] == [Contrast(task, "augment=none", "augment=shift") for task in "AB"]
    assert (standing.looks, {*map(standing.verdict, standing.pairs)}) == (2, {"lower"})


def test_a_verdict_across_tasks_rests_on_the_seeds_that_decided_it():
    gym_decision([Contrast("all", "none-A", "shift-A")], tasks=[["A"], ["B"]])
    results = read(["study"])
    (row,) = compare_across_tasks(results.scores, standing=results.standing).itertuples()
    assert (row.test, row.verdict, row.n_a, row.tasks, row.probability_of_improvement) == (
        "sequential",
        "lower",
        6,
        2,
        0,
    )
    assert read(["study"], Reading(tasks=("A",))).standing is None
    with pytest.raises(ReportError, match="takes no --paired"):
        write_report(results, "report", Testing(paired=True))
