"""No verdict rests on the runs that survived, or on a test that does not hold."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from error_rates import differences, equivalence, with_unequal
from fixtures import table, write_run
from scipy import stats
from sequential_rates import RULES, rates

from worldsweep.analysis import Reading, Results, Testing, compare, read, summarise, write_report
from worldsweep.analysis.stats.decisions import judge


def verdict(*paths, task="train"):
    rows = compare(read(paths).scores).query("decides and task == @task")
    return rows["verdict"].item(), rows["withheld_for"].item()


@pytest.mark.parametrize("state", ["failed", "interrupted"])
def test_a_difference_holds_only_if_the_missing_runs_could_not_overturn_it(state):
    for seed in range(10):
        write_run("s", "a", seed, seed)
        write_run("s", "b", seed, 100 + seed)
    write_run("s", "b", 10, 0, state=state)
    assert verdict("s") == ("lower", "")
    for seed in range(11, 17):
        write_run("s", "b", seed, 0, state=state)
    assert verdict("s") == ("undecided", "missing runs")
    report = write_report(read(["s"]), "out")
    assert "could overturn" in report.findings["Undecided, which does not mean the same"][0]
    assert report.summary["missing"].tolist() == [0, 7]


def test_evaluations_that_diverge_rank_last_and_those_that_fail_are_missing():
    for seed, state in enumerate(["done"] * 5 + ["diverged"] * 3 + ["failed"] * 2):
        folder = write_run("s", "none", seed, seed)
        shutil.move(write_run("later", "none", seed, 50, state=state), (folder / "evaluations/deep"))
    results = read(["s"])
    row = summarise(results.scores).set_index("task").loc["train/deep"]
    assert row[["n", "diverged", "missing"]].tolist() == [5, 3, 2]
    assert sum("evaluations/deep diverged" in note for note in results.notes) == 3
    assert sum("evaluations/deep failed" in note for note in results.left_out) == 2


def test_every_cut_of_the_episodes_is_named():
    write_run("s", "none", 0, 1)
    folder = write_run("s", "none", 1, -1162, tasks=["train", "ood"])
    with (folder / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"test/train/return": -1162, "test/ood/return": -1162}) + "\n")
    whole = (folder / "episodes.csv").read_text()
    assert not read(["s"]).left_out
    for text in [
        *(whole[:size] for size in range(0, len(whole), 7)),
        whole[: whole.index("100,10,validation,ood")],
        whole[:-2],
        whole.replace("-1161", "-901"),
    ]:
        (folder / "episodes.csv").write_text(text)
        results = read(["s"])
        assert results.scores["seed"].tolist() == [0]
        assert "planet-none/seed1 is damaged" in results.left_out[0]


@pytest.mark.parametrize("change", [{"code": "b2"}, {}])
def test_the_same_seeds_before_and_after_a_change_are_two_conditions(change):
    for seed in range(4):
        write_run("before", "none", seed, seed)
        write_run("after", "none", seed, seed + 50, **change)
    report = write_report(read(["before", "after"]), "out", Testing(baseline="before"))
    assert "study=after scores 50.0 higher than study=before" in report.findings["Differences that hold"][0]


@pytest.mark.parametrize(
    ("study", "accepted", "conditions"), [("t", False, 2), ("s", False, 2), ("s", True, 1)]
)
def test_other_seeds_by_other_code_are_pooled_only_where_that_was_accepted(study, accepted, conditions):
    write_run("s", "none", 0, 1)
    folder = write_run(study, "none", 1, 2, code="b2")
    with (folder / "config.yaml").open("a") as file:
        file.write("code: accept\n" * accepted)
    results = read({"s", study})
    assert (results.scores["condition"].nunique(), len(results.scores)) == (conditions, 2)


def test_other_tools_runs_that_crashed_are_missing_too():
    rows = [("a", seed, "finished", seed) for seed in range(5)] + [
        ("b", seed, "finished", 9 + seed) for seed in range(5)
    ]
    rows += [("b", seed, "crashed", "") for seed in range(5, 9)]
    Path("runs.csv").write_text(
        "Name,State,score\n" + "".join("{}-seed{},{},{}\n".format(*row) for row in rows)
    )
    assert verdict("runs.csv", task="default") == ("undecided", "missing runs")
    curves = [
        (name, seed, step, score or 0)
        for name, seed, state, score in rows
        for step in (1, 100)[: 1 + (seed < 5)]
    ]
    pd.DataFrame(curves, columns=["method", "seed", "step", "score"]).to_csv("curves.csv", index=False)
    assert verdict("curves.csv", task="default") == ("undecided", "missing runs")


@pytest.mark.parametrize(
    ("case", "counts"),
    [
        *[("two-peaked", counts) for counts in [(3, 10), (3, 20)]],
        ("rare failures", (3, 20)),
        ("spreads 4:1", (3, 10)),
        ("the worst of one fail", (20, 20)),
    ],
)
def test_equal_methods_are_seldom_called_different(case, counts):
    assert with_unequal(case, counts, 1500, np.random.default_rng(0)) <= 0.06


@pytest.mark.parametrize("seeds", [3, 10])
def test_with_equal_counts_it_finds_nearly_all_that_welchs_test_finds(seeds):
    a, b = np.random.default_rng(0).normal(size=(2, 500, seeds))
    found = (stats.ttest_ind(a + 1.5, b, axis=1, equal_var=False).pvalue <= 0.05).mean()
    assert differences(a + 1.5, b) == pytest.approx(found, abs=0.04 * (seeds == 3))


@pytest.mark.parametrize("seeds", [10, 30])
def test_a_method_that_sometimes_fails_is_not_called_equivalent(seeds):
    assert equivalence("one fails in 10%", seeds, 1500, np.random.default_rng(0))[0] <= 0.06


def test_few_seeds_show_only_that_typical_runs_are_equivalent():
    results = Results(table(a=np.linspace(-1, 1, 10), b=np.linspace(-1, 1.1, 10)))
    (sentence,) = write_report(results, "out", Testing(margin=2)).findings[
        "Typical runs are equivalent to within 2"
    ]
    assert "up to 26% of runs, so the means may still differ" in sentence


def test_the_sequential_test_bears_unequal_spreads_and_failed_runs():
    random = np.random.default_rng(0)
    assert rates("the worst of one fail", [0, 0], 40, random)[0] == 0
    wide, narrow = np.tile([0.1, 0.2, 0.3, 9, 20], (1, 1)), np.zeros((1, 5))
    assert [judge(RULES, [(wide, narrow)], welch)[1][0].p_adjusted <= 0.05 for welch in (False, True)] == [
        True,
        False,
    ]
    a, b = random.normal(size=(2, 6, 5))
    a[0, 0] = np.nan
    (outcome,) = judge(RULES, [(a + 9, b)])[1]
    assert (outcome.p_adjusted <= 0.05, outcome.statistic > 0) == (True, True)


def test_a_report_shows_the_models_accuracy_and_a_search_that_falls_short():
    for seed, recall in enumerate([0.25, 0.75]):
        folder = write_run("s", "none", seed, 0, tasks=["train", "train/noplan"])
        episodes = pd.read_csv(folder / "episodes.csv")
        episodes["return"] = np.where(episodes["task"] == "train", [0.48, 0.96][seed], 0.97)
        episodes.to_csv(folder / "episodes.csv", index=False)
        (folder / "metrics.jsonl").write_text(json.dumps({"test/train/model/reward_recall": recall}) + "\n")
    report = write_report(read(["s"], Reading()), "out")
    assert report.main_tables[1].cells["Reward recall"].tolist() == ["0.500 (0.250 to 0.750)"]
    (note,) = report.findings["Keep in mind"]
    assert "below the same run's greedy Q: seed 0 (0.48 against 0.97). " in note
