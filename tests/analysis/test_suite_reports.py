"""A method's runs on many tasks: their names, their aggregate scores, and published results beside them."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures import published, write_run
from scipy import stats

from worldsweep.analysis import (
    Contrast,
    Reading,
    ReportError,
    Results,
    Testing,
    aggregate,
    aggregate_curves,
    compare_across_tasks,
    pool,
    read,
    write_report,
)
from worldsweep.analysis.readers.experiments import Declared, Design, Member, Record
from worldsweep.analysis.reporting import figures
from worldsweep.analysis.results import Chart
from worldsweep.analysis.selection import Selection

# Each task's reference scores, budget and action repeat.
TASKS = {"walker-walk": ([0, 1000], 200, 2), "cheetah-run": ([100, 300], 400, 4)}


def write_suite(augment, score, seeds=range(2), name=None, **changes):
    for (task, (reference, steps, repeat)), seed in product(TASKS.items(), seeds):
        settings = {
            "suite": {"name": "mine", "task": task, "reference": reference},
            "env": {"name": "dmc", "task": task},
            "agent": {"action_repeat": repeat},
            "steps": steps,
        }
        write_run("s", augment, seed, score + seed, name=f"{name or augment}-{task}", **settings | changes)


def test_what_a_suites_task_sets_is_no_part_of_the_method_and_its_references_normalise():
    write_suite("none", 200)
    write_suite("shift", 400)
    results = read(["s"])
    assert set(zip(results.scores["condition"], results.scores["task"], strict=True)) == {
        *product(["augment=none", "augment=shift"], TASKS)
    }
    assert (results.notes, results.left_out) == ([], [])
    pooled, how = pool(results.scores)
    assert "reference" in how
    assert pooled.query("seed == 0")["score"].tolist() == pytest.approx([0.5, 0.2, 1.5, 0.4])
    assert "reference" not in pool(read(["s"], Reading(metric="length")).scores)[1]


def test_a_setting_that_differs_within_a_task_tells_methods_apart():
    write_suite("none", 1, name="short", steps=100)
    write_suite("none", 2, name="long", steps=900)
    assert read(["s"]).scores.groupby("condition")["task"].nunique().to_dict() == {
        "steps=100": 2,
        "steps=900": 2,
    }


def test_an_experiment_names_and_compares_its_methods_over_their_tasks():
    write_suite("none", 0, range(3))
    write_suite("shift", 10, range(3))
    names = {"none": "plain", "shift": "shifted"}
    members = {
        f"{folder}-{task}": Member(name, f"env.task={task}")
        for folder, name in names.items()
        for task in TASKS
    }

    def declaring(task):
        design = Design(baseline="plain", primary=[Declared(task=task, a="shifted", b="plain")])
        Path("s/experiment.json").write_text(Record(design=design, conditions=members).model_dump_json())
        return read(["s"])

    assert [each.task for each in declaring("train").primary] == [*TASKS]
    assert [each.task for each in declaring("walker-walk train").primary] == ["walker-walk"]
    results = declaring("all")
    (row,) = compare_across_tasks(results.scores, Testing(primary=results.primary)).itertuples()
    assert [*map(results.label, (results.baseline, row.a, row.b)), row.verdict] == [
        "plain",
        "shifted",
        "plain",
        "higher",
    ]
    with pytest.raises(ReportError, match="needs a task with scores of"):
        compare_across_tasks(results.scores, Testing(primary=(Contrast("all", "x", row.a),)))


def test_our_runs_meet_the_published_ones_on_their_task_at_a_chosen_step():
    for seed in range(2):
        folder = write_run("s", "none", seed, seed, env={"name": "dmc", "task": "walker-walk"})
        episodes = pd.read_csv(folder / "episodes.csv")
        episodes.assign(step=episodes["step"] * 500).to_csv(folder / "episodes.csv", index=False)
    paths = ["s", published("tdmpc2") / "sac", published("tdmpc2") / "tdmpc2"]
    results = read(paths, Reading(step=100_000, tasks=("walker-walk",)))
    means = results.scores.groupby("condition")["score"].mean().rename(results.label).round()
    assert means.to_dict() == {"agent=planet": 1000, "sac": 708, "tdmpc2": 962}
    assert results.curves.groupby("condition")["x"].max().tolist() == [100_000] * 3
    assert not any("different budgets" in note for note in results.notes)
    for reading in (Reading(), Reading(step=200_000)):
        assert any(
            "different budgets: agent=planet at step 100,000" in note for note in read(paths, reading).notes
        )


def test_at_a_chosen_step_a_restart_counts_but_two_runs_with_one_seed_are_refused():
    restarted = "method,seed,step,score\na,0,1,10\na,0,1,20\na,0,2,30\n"
    Path("curves.csv").write_text(restarted)
    assert read(["curves.csv"], Reading(step=1)).scores["score"].tolist() == [20]
    Path("curves.csv").write_text(restarted + "a,0,2,40\n")
    with pytest.raises(ReportError, match="a second final score"):
        read(["curves.csv"], Reading(step=1))


@pytest.mark.parametrize(("axis", "x"), [(None, [100, 200]), ("updates", [10, 20]), ("time", [30, 60])])
def test_curves_run_over_steps_updates_or_time(axis, x):
    write_run("s", "none", 0, 1)
    assert read(["s"], Reading(x_axis=axis)).curves["x"].tolist() == x


def long_table(scores):
    """From an array [tasks, seeds]."""
    task, seed = np.indices(scores.shape).reshape(2, -1)
    return pd.DataFrame({"condition": "a", "task": task.astype(str), "seed": seed, "score": scores.ravel()})


@pytest.mark.parametrize("shared", [False, True])
def test_the_aggregates_and_their_intervals_are_those_of_a_plain_bootstrap(shared):
    random = np.random.default_rng(0)
    scores = random.uniform(0, 0.5, (4, 6)) + random.uniform(0, 0.8, 6)
    Selection(shared=(tuple("0123"),) * shared).mark(table := long_table(scores))

    def statistics(each):
        runs = each.reshape(-1, 24)
        return np.array([stats.trim_mean(runs, 0.25, axis=1), runs.mean(1), 1 - runs.clip(max=1).mean(1)])

    drawn = np.take_along_axis(scores[None], random.integers(6, size=(20_000, 1 if shared else 4, 6)), 2)
    expected = np.c_[statistics(scores), np.percentile(statistics(drawn), [2.5, 97.5], axis=1).T]
    found = aggregate(table.sample(frac=1, random_state=0)).iloc[0, 3:].to_numpy(float).reshape(3, 3)
    np.testing.assert_allclose(found[:, 0], expected[:, 0])
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_aggregate_curve_ends_with_the_shortest_run_and_keeps_a_diverged_one():
    final = np.array([[0, 4, 8, 10], [0, 300, 500, 1000.0]])
    scores = long_table(final).assign(diverged=lambda rows: (rows["task"] == "1") & (rows["seed"] == 2))
    ran = scores[~scores["diverged"]]
    last = ran["task"].map({"0": 10, "1": 20})
    curves = pd.concat([ran.assign(x=0, score=0), ran.assign(x=last)]).drop(columns="diverged")
    found = aggregate_curves(pool(scores)[0], curves)
    assert found["x"].tolist() == [0, 10]
    assert found["iqm"].tolist() == pytest.approx(
        [0, stats.trim_mean([0, 0.4, 0.8, 1, 0, 0.15, 0, 0.5], 0.25)]
    )
    assert found["ci_low"][1] < found["iqm"][1] < found["ci_high"][1]


def test_a_method_keeps_its_colour_and_its_bands_stay_in_the_range_of_the_scores(monkeypatch):
    drawn = {}

    def kept(name, caption, figure):
        drawn[name] = figure
        return figures.Picture(name, caption, b"", b"", 1)

    monkeypatch.setattr(figures, "_saved", kept)
    rows = product(["x", "y 1", "z"], ["walk", "run"], range(2))
    scores = pd.DataFrame(rows, columns=["condition", "task", "seed"]).assign(
        score=lambda rows: 100.0 * rows["seed"]
    )
    curves = pd.concat([scores.assign(x=1, score=0), scores.assign(x=2)])
    scores = scores.query("condition != 'x' or task != 'run'").pipe(
        lambda rows: pd.concat([rows, scores.query("task == 'run'").assign(task="hop")])
    )
    write_report(Results(scores, curves, charts=[Chart(task="run", across="size")]), "out")
    colours = {
        name: [handle.get_color() for handle in figure.legends[0].legend_handles]
        for name, figure in drawn.items()
        if figure.legends
    }
    assert colours["learning_curves"] == colours["performance_profiles"]
    assert colours["experiment_1"] == colours["learning_curves"][1:]
    for band in drawn["learning_curves"].axes[0].collections:
        heights = band.get_paths()[0].vertices[:, 1]
        assert (heights.min(), heights.max()) == (0, 100)
