"""One verdict over many tasks."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from across_rates import CASES, differences
from fixtures import published, write_run
from scipy import stats

from worldsweep.analysis import Contrast, Reading, Testing, compare_across_tasks, read, write_report
from worldsweep.analysis.stats import stratified
from worldsweep.analysis.stats.stratified import stratified_test


def by_enumeration(strata):
    """Deals the runs in every way, and counts each side's wins from their definition."""

    def wins(a, b):
        return ((a[:, None] > b) + (a[:, None] == b) / 2).mean((0, 1)).sum()

    def dealt(a, b):
        runs = np.vstack([a, b])
        return [
            wins(runs[list(own)], np.delete(runs, own, 0)) for own in combinations(range(len(runs)), len(a))
        ]

    totals = np.array([sum(each) for each in product(*(dealt(*sides) for sides in strata))])
    observed = sum(wins(*sides) for sides in strata)
    p = 2 * min((totals <= observed + 1e-9).mean(), (totals >= observed - 1e-9).mean())
    return observed / sum(a.shape[1] for a, _ in strata), min(p, 1)


@pytest.mark.parametrize("seed", range(30))
def test_it_is_exact_with_ties_diverged_runs_unequal_counts_and_shared_runs(seed):
    random = np.random.default_rng(seed)
    strata = [
        tuple(random.choice([-np.inf, 0, 1, 2, 3, 4], (random.integers(1, 5), tasks)) for _ in "ab")
        for tasks in random.integers(1, 4, 2)
    ]
    found, mirrored = stratified_test(strata), stratified_test([sides[::-1] for sides in strata])
    assert (found.probability_of_improvement, found.p) == pytest.approx(by_enumeration(strata))
    assert (mirrored.p, 1 - mirrored.ci_high) == pytest.approx((found.p, found.ci_low))
    assert 0 <= found.ci_low <= found.probability_of_improvement <= found.ci_high <= 1


def test_on_one_task_it_agrees_with_scipy():
    a, b = np.random.default_rng(0).normal([[0.5], [0]], [[2], [1]], (2, 60)).round(1)
    found = stratified_test([(a[:, None], b[:, None])])
    assert found.method == "normal approximation"
    assert found.p == pytest.approx(stats.mannwhitneyu(a, b, use_continuity=False).pvalue)
    assert found.p_studentised == pytest.approx(stats.brunnermunzel(a, b).pvalue)


def test_the_approximation_is_close_where_it_takes_over(monkeypatch):
    strata = [(a + 0.2, b) for a, b in np.random.default_rng(1).normal(size=(100, 2, 5, 1))]
    exact = stratified_test(strata)
    monkeypatch.setattr(stratified, "MOST_EXACT_VALUES", 0)
    assert exact.method == "exact"
    assert stratified_test(strata).p == pytest.approx(exact.p, rel=0.2)


def test_the_published_curves():
    table = compare_across_tasks(read([published("tdmpc2")]).scores)
    assert table["probability_of_improvement"].round(4).tolist() == [
        0.2593,
        0.2407,
        0,
        0.4259,
        0.0556,
        0.2315,
    ]
    assert table["p"].tolist() == pytest.approx([0.0244, 0.0146, 3.13e-8, 0.537, 4.13e-6, 0.0098], rel=0.005)


@pytest.mark.parametrize("case", CASES)
def test_identical_methods_seldom_get_a_verdict(case):
    assert differences(case, 5, 6, 2000, np.random.default_rng(0)) <= 0.06


def apart(*tasks):
    rows = product(["a", "b"], tasks, range(3))
    return pd.DataFrame(
        [(name, task, seed, 10 * (name == "b") + seed) for name, task, seed in rows],
        columns=["condition", "task", "seed", "score"],
    )


@pytest.mark.parametrize(
    ("tasks", "reading", "p"),
    [
        (["walk", "run"], {}, 2 / 20**2),
        (["walk", "run"], {"shared_runs": True}, 2 / 20),
        (["train", "hard", "harder"], {"tasks": ("hard", "harder")}, 2 / 20),
        (["x train", "x hard", "xy train", "xy hard", "x train/noplan"], {}, 2 / 20**2),
    ],
)
def test_a_run_that_is_scored_on_several_tasks_counts_once(tasks, reading, p):
    apart(*tasks).to_csv("scores.csv", index=False)
    assert compare_across_tasks(read(["scores.csv"], Reading(**reading)).scores)["p"].item() == pytest.approx(
        p
    )


def test_our_runs_share_their_tasks_whatever_those_are_called():
    for (augment, score), seed in product([("none", 0), ("mirror", 10)], range(3)):
        write_run("study", augment, seed, score + seed, tasks=("easy", "hard"))
    report = write_report(read(["study"]), "out")
    assert report.comparisons.query("primary")["p"].item() == pytest.approx(0.1)
    assert report.findings["Across tasks"][0].endswith("no scores could decide it.")


def gym_study(failed=()):
    for (augment, score), task, seed in product([("none", 0), ("shift", 10)], "ABC", range(3)):
        state = "failed" if (augment, seed) in failed else "done"
        env = {"name": "gym", "id": task}
        write_run("study", augment, seed, score + seed, name=f"{augment}-env.id={task}", env=env, state=state)


def test_two_agents_on_three_environments_are_two_methods_with_one_verdict():
    gym_study()
    report = write_report(read(["study"]), "out", Testing(baseline="none"))
    assert report.summary["condition"].unique().tolist() == ["augment=none", "augment=shift"]
    [row] = pd.read_csv("out/comparisons.csv").query("primary").itertuples()
    assert (row.task, row.a, row.tasks, row.verdict) == ("all", "augment=none", 3, "lower")
    assert row.p == pytest.approx(2 / 20**3)
    assert report.findings["Across tasks"][0].startswith(
        "augment=shift is better than augment=none over 3 tasks"
    )
    assert report.main_tables[0].cells.to_numpy().tolist()[0] == ["A", "1.00 ± 2.48", "11.0 ± 2.48"]
    assert "Comparisons across tasks" in Path("out/tables.tex").read_text()


def test_failed_runs_count_against_the_winner():
    gym_study(failed=[("shift", 0)])
    [row] = compare_across_tasks(read(["study"]).scores).itertuples()
    assert row.p == pytest.approx(2 / 10**3)
    assert (row.verdict, row.withheld_for) == ("undecided", "missing runs")


def test_runs_that_failed_on_a_task_that_was_left_out_do_not_count():
    gym_study(failed=[("none", 0), ("shift", 0)])
    [row] = compare_across_tasks(read(["study"], Reading(tasks=("A", "B"))).scores).itertuples()
    assert (row.tasks, row.missing_a, row.missing_b) == (2, 2, 2)


def test_declared_comparisons_stay_the_primary_ones():
    apart("walk", "run").to_csv("scores.csv", index=False)
    report = write_report(read(["scores.csv"]), "out", Testing(primary=(Contrast("walk", "a", "b"),)))
    assert set(report.comparisons.query("primary")["task"]) == {"walk"}


def test_equal_scores_and_single_tasks_get_no_verdict():
    assert compare_across_tasks(apart("walk", "run").assign(score=1))["verdict"].item() == "untested"
    assert compare_across_tasks(apart("walk", "walk/noplan")).empty
