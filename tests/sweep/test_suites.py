"""Suites: which runs they make, what those store, and a user's own file."""

import re
from pathlib import Path

import pytest
import yaml
from helpers import EXAMPLES, cli, config

from worldsweep.store.conditions import condition_of
from worldsweep.store.errors import UserError
from worldsweep.sweep.config.grid import grid_of
from worldsweep.sweep.planning.naming import Conditions
from worldsweep.sweep.tracking import dashboard
from worldsweep.sweep.tracking.runs import under_task

CLASSIC = (EXAMPLES / "suite/classic.yaml").read_text()


def requests(command, folder=EXAMPLES):
    with grid_of(command.split(), folder) as grid:
        return grid.requests(grid.lines())


def configs(command, folder=EXAMPLES):
    return [each.config for each in requests(command, folder)]


def own(text, name="suite/mine.yaml"):
    (path := Path("conf", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return "conf"


def test_a_suite_is_a_run_for_each_task_method_and_seed():
    found = requests("suite=dmc agent=planet,random seed=0,1")
    assert (
        len({(each.config.env["task"], each.config.agent["name"], each.config.seed) for each in found}) == 24
    )
    assert len(found) == 24
    for each in (request.config for request in found):
        assert each.model_dump()["suite"] == {"name": "dmc", "task": each.env["task"], "reference": [0, 1000]}
        assert (each.steps, each.env["pixels"]) == (100_000, False)
    names = Conditions({}).name_all(found)
    assert (len(set(names)), names[0]) == (12, "planet-dmc-none-suite=dmc-cartpole-swingup")


def test_suites_and_tasks_can_be_swept():
    found = configs("agent=random suite=dmc,dmc_pixels suite.task=walker-walk,finger-spin steps=3000")
    assert [(each.suite.name, each.env["task"], each.env["pixels"], each.steps) for each in found] == [
        (name, task, name == "dmc_pixels", 3000)
        for name in ("dmc", "dmc_pixels")
        for task in ("walker-walk", "finger-spin")
    ]
    assert [each.env.get("view") for each in configs("agent=random suite=none,minigrid")] == [
        None,
        "partial",
        "partial",
    ]


def test_a_tasks_own_settings_yield_to_the_command_line():
    plain, moon = configs(moons := "suite=classic suite.task=Acrobot-v1,pendulum-moon")
    assert (moon.suite.task, moon.suite.reference) == ("pendulum-moon", [-1600, 0])
    assert (moon.env["id"], moon.env["kwargs"], moon.agent["action_repeat"]) == ("Pendulum-v1", {"g": 1.6}, 2)
    assert (plain.env["id"], plain.env["kwargs"], plain.agent["action_repeat"]) == ("Acrobot-v1", {}, 1)
    assert {each.agent["action_repeat"] for each in configs(f"{moons} env.action_repeat=3")} == {3}


def test_an_experiment_can_name_a_suite_and_a_suite_can_do_without_references():
    own(re.sub(r"(?s)tasks:.*", "tasks: [CartPole-v1, Acrobot-v1]", CLASSIC))
    experiment = "# @package _global_\ndefaults: [{override /suite: mine}]\nsteps: 2000\n"
    found = configs("experiment=short", own(experiment, "experiment/short.yaml"))
    assert [(each.env["id"], each.suite.reference, each.steps) for each in found] == [
        ("CartPole-v1", None, 2000),
        ("Acrobot-v1", None, 2000),
    ]


@pytest.mark.parametrize(
    ("command", "old", "new", "message"),
    [
        ("suite=dmc env.task=walker-walk", "", "", "To run some of its tasks, use suite.task="),
        ("suite=dmc suite.task=walker-wlak", "", "", "Did you mean 'walker-walk'"),
        ("suite.task=walker-walk", "", "", "needs one, such as suite=dmc"),
        ("suite=mine", "# @package _global_\n", "", "must begin with the line"),
        ("suite=mine", "  tasks:", "  task_list:", "no key 'suite.task_list'"),
        ("suite=mine", "[0, 500]", "[500, 0]", "CartPole-v1.reference: should be .low, high."),
        ("suite=mine", "[0, 500]", "500", "CartPole-v1.reference=500: should be a valid list"),
        ("suite=mine", "reference:", "references:", "Did you mean 'reference'"),
        ("suite=mine", "g=1.6", "g=1,6", "cannot give env.kwargs.g several values"),
        ("suite=mine", "${suite.task}", "CartPole-v1", "CartPole-v1 and Acrobot-v1 .* the same settings"),
        ("suite=mine", "steps:", "budget:", "no key 'budget'"),
    ],
)
def test_mistakes_are_named(command, old, new, message):
    with pytest.raises(UserError, match=message):
        configs(f"agent=random {command}", own(CLASSIC.replace(old, new)))


def test_a_run_that_was_stored_before_suites_keeps_its_folder_and_is_no_suites_run():
    (plain,) = requests("env=gym env.id=CartPole-v1")
    (member,) = requests("suite=classic suite.task=CartPole-v1")
    stored = {"old": condition_of(plain.config.model_dump(exclude={"suite"}))}
    assert [name == "old" for name in Conditions(stored).name_all([plain, member])] == [True, False]


@pytest.mark.parametrize(
    ("command", "updates"),
    [
        ("env=gym env.id=CartPole-v1", 5000),
        ("env=gym env.id=CartPole-v1 steps=30000", 15_000),
        ("env=gym env.id=CartPole-v1 steps=30000 agent.updates=7", 7),
        ("env=gym env.id=CartPole-v1 recipe=paper", 10_000),
        ("env=dmc env.task=walker-walk steps=100000", 25_000),
        ("steps=30000 agent.updates_per_step=0.1", 3000),
        ("steps=30000", 2000),
        ("steps=30000 recipe=paper", 10_000),
        ("steps=30000 recipe=smoke", 20),
    ],
)
def test_more_steps_train_more_except_in_pendulums_recipes(command, updates):
    assert config(command).agent["updates"] == updates


def test_in_wandb_each_task_has_its_own_charts():
    row = {"step": 1, "validation/train/return": 2, "test/train/return": 3}
    assert under_task(row, "train") == row
    keys = {key for task in ("cup-catch", "ALE/Pong-v5") for key in under_task(row, task)}
    found = {
        each.name: each.panels for each in dashboard.sections(keys, "step", ["cup-catch", "ALE/Pong-v5"])
    }
    assert [panel.y for panel in found["Curves by condition"]] == [
        ["validation/ALE/Pong-v5/return"],
        ["validation/cup-catch/return"],
    ]
    assert [panel.metrics for panel in found["Final scores"]] == [
        ["test/ALE/Pong-v5/return"],
        ["test/cup-catch/return"],
    ]


@pytest.mark.long
def test_a_users_suite_runs_without_the_multirun_flag_and_ends_in_a_table():
    command = "suite=classic agent=random eval.episodes=1 eval.validation_episodes=1 env.horizon=3"
    methods = "suite.task=CartPole-v1,pendulum-moon env.frame_stack=1,2"
    code, output = cli(f"{command} {methods}", "--config-dir", EXAMPLES)
    assert (code, "4 done" in output) == (0, True), output
    assert re.search(r"(?s)Scores by task.*\nCartPole-v1 .*\npendulum-moon .*cross tasks", output), output
    stored = yaml.safe_load(next(Path("results").glob("*/*moon*/seed0/config.yaml")).read_text())
    assert stored["suite"] == {"name": "classic", "task": "pendulum-moon", "reference": [-1600, 0]}
