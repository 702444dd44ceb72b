import shutil

import pytest
from fixtures import write_run

from worldsweep.analysis import Reading, ReportError, read


def scores(results):
    return {(results.label(row.condition), row.seed): row.score for row in results.scores.itertuples()}


def test_a_score_is_the_mean_of_the_test_episodes():
    write_run("s", "none", 0, -100)
    write_run("s", "mirror", 0, -50)
    results = read(["s"])
    assert scores(results) == {("augment=none", 0): -100, ("augment=mirror", 0): -50}
    assert (results.metric, results.notes, results.left_out) == ("return", [], [])
    assert results.curves.query("condition == 'planet-none'")[["x", "score"]].to_numpy().tolist() == [
        [100, 400],
        [200, 900],
    ]


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        (Reading(), [0.5]),
        (Reading(metric="return"), [10]),
        (Reading(metric="return", unit="episode"), [9, 11]),
        (Reading(metric="return", step=150), [510]),
        (Reading(metric="loss"), [0.05]),
    ],
)
def test_the_choice_of_metric_unit_and_step(reading, expected):
    write_run("s", "none", 0, 10, success=True)
    assert read(["s"], reading).scores["score"].tolist() == expected


@pytest.mark.parametrize("state", ["queued", "running", "interrupted", "failed"])
def test_a_run_that_is_not_done_is_named_and_gives_no_score(state):
    write_run("s", "none", 0, 1)
    write_run("s", "none", 1, 2, state=state)  # its test episodes are there all the same
    write_run("s", "mirror", 0, 3)
    results = read(["s"])
    assert sorted(results.scores["score"]) == [1, 3]
    assert results.left_out[0].startswith("planet-none/seed1")
    assert results.left_out[1].startswith("planet-mirror has no run for seed 1")


def test_a_diverged_run_counts_on_every_task():
    write_run("s", "none", 0, 1, tasks=["train", "ood_0.35"])
    write_run("s", "mirror", 0, 1, state="diverged")
    assert read(["s"]).scores.query("diverged")["task"].tolist() == ["train", "ood_0.35"]


def test_a_run_found_twice_counts_once_and_set_aside_runs_not_at_all():
    write_run("s", "none", 0, 1)
    shutil.copytree("s", "copy")
    write_run("copy", "none", 1, 2)
    write_run("s/_superseded/then", "none", 2, 3)
    assert read(["s", "copy", "s/planet-none/seed0"]).scores["score"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"agent": {"rate": 0.2}}, "agent.rate=0.2"),
        ({"eval": {"planner": {"horizon": 3}}}, "eval.planner={'horizon': 3}"),
    ],
)
def test_runs_that_differ_in_a_setting_are_never_pooled(change, label):
    write_run("s", "none", 0, 1)
    write_run("t", "none", 1, 2, **change)
    results = read(["s", "t"])
    assert results.scores["condition"].nunique() == 2
    assert scores(results)[label, 1] == 2


def test_different_environments_share_no_task():
    write_run("s", "none", 0, 1)
    write_run("s", "none", 0, 1, name="other", env={"name": "lava"})
    assert set(read(["s"]).scores["task"]) == {"pendulum train", "lava train"}


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"steps": 400}, "different budgets"),
        ({"code": "b2"}, "code of model changed"),
        ({"eval": {"seed": 1}}, "different episodes"),
    ],
)
def test_unfair_comparisons_are_named(change, note):
    write_run("s", "none", 0, 1)
    write_run("s", "mirror", 0, 2, **change)
    (text,) = read(["s"]).notes
    assert note in text
    assert "augment=mirror" in text


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("status.json", lambda text: text[:20], "status.json is damaged"),
        ("status.json", lambda text: text.replace('"format": 1', '"format": 3'), "format 3"),
        ("config.yaml", lambda text: "", "config.yaml is damaged"),
        ("episodes.csv", lambda text: text.rsplit("200,20,test", 1)[0], "does not hold its 2 test episodes"),
        ("episodes.csv", lambda text: text.replace("train,1,2", "train,1,nan"), "episodes.csv, row 5"),
    ],
)
def test_damage_is_named(name, damage, message):
    file = write_run("s", "none", 0, 1) / name
    file.write_text(damage(file.read_text()))
    with pytest.raises(ReportError, match=message):
        read(["s"])
