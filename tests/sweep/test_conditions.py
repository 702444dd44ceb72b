"""Which folder a run gets, and what happens when code or defaults change under a study."""

import importlib
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from helpers import TESTS, requests
from hypothesis import given
from hypothesis import strategies as st

from worldsweep.store import fingerprint
from worldsweep.store.conditions import condition_name
from worldsweep.store.errors import UserError
from worldsweep.store.folder import Status
from worldsweep.store.lease import leased
from worldsweep.sweep.config.grid import Experiment
from worldsweep.sweep.planning.placing import Placing
from worldsweep.sweep.planning.preflight import check


def make_plan(asked, check):
    plan = Placing(asked, check, Experiment()).plan(defaultdict(lambda: None))
    for job in plan.jobs:
        plan.mark_queued(job)
    return plan


def write_status(folder, **values):
    with leased(folder.path) as lease:
        folder.write_status(lease, Status(**values))


def names(*commands):
    return [job.folder.path.parent.name for job in make_plan(requests(*commands), check).jobs]


def test_names_are_the_choices_and_what_is_not_their_default():
    assert names(
        "agent=planet env=pendulum augment=mirror",
        "agent=oracle",
        "recipe=paper env.resolution=32",
        "recipe=paper env.resolution=32 agent.rssm.belief=200",
        "fast=false steps=1000 agent.learning_rate=1",
    ) == [
        "planet-pendulum-mirror",
        "oracle-pendulum-none",
        "planet-pendulum-none-paper-env.resolution=32",
        "planet-pendulum-none-paper-agent.rssm.belief=200-env.resolution=32",
        "planet-pendulum-none-agent.learning_rate=1-fast=false-steps=1000",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "env.resolution=64 steps=5000 planner=cem recipe=tuned agent.action_noise=35e-2",
        "seed=3 device=cpu cluster.threads=2 eval.episodes=5 log_every=1 checkpoint_every=1 code=redo",
    ],
)
def test_defaults_spelled_out_and_ways_of_running_name_nothing(command):
    assert names(command) == ["planet-pendulum-none"]


@given(st.lists(st.text() | st.floats(allow_nan=False).filter(bool), min_size=2, max_size=2, unique_by=str))
def test_any_values_give_different_safe_names(values):
    one, other = (condition_name(["planet"], {"agent.x": value}) for value in values)
    assert one.casefold() != other.casefold()
    assert Path(one).name == one
    assert one.isascii()
    assert len(one) <= 120


def test_no_two_runs_of_a_sweep_share_a_folder():
    assert names("seed=0", "seed=0", "seed=0 steps=5000") == ["planet-pendulum-none"]
    with pytest.raises(UserError, match=r"differ only in eval\.episodes.*planet-pendulum-none/seed0"):
        names("study=other eval.episodes=5", "study=other eval.episodes=6")
    assert not list(Path("results/other").glob("*/seed*"))


class Lab:
    """A user's agent, in their own folder, with a finished run of seed 0."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(TESTS / "conf", folder / "conf")
        self.write("my_helper.py", "RATE = 1\n")
        self.write("mine.py", "import my_helper\nimport toys\n\nclass Mine(toys.Scripted):\n    pass\n")
        self.default(steps=10)
        (self.first,) = self.finish("seed=0")

    def write(self, name, text):
        (self.folder / name).write_text(text)
        fingerprint._read.cache_clear()
        importlib.invalidate_caches()

    def default(self, steps, raises=()):
        agent = {"name": "mine", "_target_": "mine.Mine", "raises": [*raises]}
        values = {"defaults": [{"/env": "counting"}, {"/planner": "none"}], "steps": steps, "agent": agent}
        self.write("conf/agent/mine.yaml", "# @package _global_\n" + yaml.dump(values))

    def plan(self, *commands):
        return make_plan(
            requests(*(f"agent=mine {each}" for each in commands), search=self.folder / "conf"), check
        )

    def finish(self, *commands):
        jobs = self.plan(*commands).jobs
        for job in jobs:
            write_status(job.folder, state="done", code=[job.code])
        return [job.folder for job in jobs]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield Lab(tmp_path)
    del sys.modules["mine"], sys.modules["my_helper"]


def test_only_new_seeds_run(lab):
    plan = lab.plan("seed=0", "seed=1")
    assert plan.finished == [lab.first]
    assert [job.config.seed for job in plan.jobs] == [1]


def test_comments_docstrings_and_layout_are_not_code(lab):
    lab.write("my_helper.py", '"""Rates."""\n\n# per hour\nRATE = (\n    1\n)\n')
    assert lab.plan("seed=0").finished == [lab.first]


@pytest.mark.parametrize("seed", [0, 1])
def test_changed_code_stops_the_sweep_and_names_the_module(lab, seed):
    lab.write("my_helper.py", "RATE = 2\n")
    with pytest.raises(UserError, match=r"(?s)the code of my_helper.*code=accept.*code=redo"):
        lab.plan(f"seed={seed}")
    assert [path.name for path in lab.first.path.parent.iterdir()] == ["seed0"]


def test_a_changed_default_stops_the_sweep_and_accept_keeps_the_stored_one(lab):
    lab.default(steps=20)
    with pytest.raises(UserError, match="steps was 10 and is now 20"):
        lab.plan("seed=1")
    (job,) = lab.plan("seed=0 code=accept", "seed=1 code=accept").jobs
    assert (job.config.steps, job.folder.path.parent) == (10, lab.first.path.parent)


def test_a_typed_value_is_never_replaced_by_a_stored_one(lab):
    lab.default(steps=20)
    plan = lab.plan("steps=20 code=accept", "steps=10 code=accept")
    assert plan.finished == [lab.first]
    assert [(job.config.steps, job.folder.name) for job in plan.jobs] == [
        (20, "mine-counting-none-steps=20/seed0")
    ]


def test_a_setting_that_becomes_the_default_is_not_trained_again(lab):
    (longer,) = lab.finish("steps=20")
    lab.default(steps=20)
    assert lab.plan("").finished == [longer]


@pytest.mark.parametrize("command", ["steps=10", "steps=20"])
def test_a_command_finds_its_runs_though_its_value_and_another_have_new_defaults(lab, command):
    (stored,) = lab.finish(command) or [lab.first]
    lab.default(steps=20, raises=[4])
    with pytest.raises(UserError, match=r"agent\.raises was"):
        lab.plan(command)
    assert lab.plan(f"{command} code=accept").finished == [stored]


def test_redo_sets_the_old_runs_aside_once(lab):
    lab.write("my_helper.py", "RATE = 2\n")
    before = (lab.first.path / "status.json").read_bytes()
    assert lab.finish("code=redo") == [lab.first]
    assert lab.plan("code=redo").finished == [lab.first]
    (old,) = Path("results/default/_superseded").glob("*/mine-counting-none/seed0/status.json")
    assert old.read_bytes() == before


def test_redo_leaves_a_live_run_alone(lab):
    lab.write("my_helper.py", "RATE = 2\n")
    write_status(lab.first, state="running", code=lab.first.read_status().code)
    with leased(lab.first.path), pytest.raises(UserError, match="still running"):
        lab.plan("code=redo")


def test_a_key_added_by_a_later_release_renames_nothing(lab):
    stored = lab.first.read_config()
    del stored["agent"]["raises"]
    (lab.first.path / "config.yaml").write_text(yaml.dump(stored))
    assert lab.plan("").finished == [lab.first]
    assert lab.plan("agent.raises=[4]").jobs[0].folder.name == "mine-counting-none-agent.raises=4/seed0"


def test_a_crash_that_stored_nothing_may_be_fixed_and_retried(lab):
    write_status(lab.first, state="failed", code=lab.first.read_status().code)
    lab.write("my_helper.py", "RATE = 2\n")
    assert [job.folder for job in lab.plan("").jobs] == [lab.first]


def test_other_evaluation_settings_are_pointed_out(lab):
    assert "eval.episodes=50" in lab.plan("eval.episodes=70").notices[0]


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ('{"format": 3}', "format 3")])
def test_an_unreadable_status_stops_the_sweep(lab, text, cause):
    (lab.first.path / "status.json").write_text(text)
    with pytest.raises(UserError, match=cause):
        lab.plan("")


@pytest.mark.parametrize("home", ["modules/lib/site-packages", "target"])
def test_a_library_from_outside_the_environment_is_not_the_users_code(tmp_path, monkeypatch, home):
    (tmp_path / home / "borrowed").mkdir(parents=True)
    (tmp_path / home / "borrowed/__init__.py").touch()
    (tmp_path / "target/borrowed-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "borrower.py").write_text("import borrowed\n")
    for folder in (tmp_path, tmp_path / home):
        monkeypatch.syspath_prepend(folder)
    assert {"borrower", "borrowed"} & fingerprint.fingerprint(["borrower"]).modules.keys() == {"borrower"}


def test_the_hash_covers_what_a_run_uses_and_no_more():
    planet, oracle = (
        check(request.config)[1].modules for request in requests("agent=planet", "agent=oracle")
    )
    assert {
        "worldsweep.agents.common.rssm",
        "worldsweep.runner.evaluation",
        "worldsweep.envs.pendulum",
    } <= set(planet)
    assert "worldsweep.agents.common.rssm" not in oracle
    assert not [
        name for name in planet if name.startswith(("torch", "worldsweep.sweep", "worldsweep.analysis"))
    ]
