"""Everything that shapes a run's numbers is seen, and settings arrive as they were typed."""

import math
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import TOYS, background, cli, requests, status, wait_until
from pydantic import field_validator
from test_conditions import make_plan
from toys import Counting, CountingSettings

from worldsweep.analysis import read
from worldsweep.runner.parts import Part
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.planning.plan import once_for_all_seeds
from worldsweep.sweep.planning.preflight import check

RANDOM = "-m agent=random env=gym env.id=mine:Mine-v0 eval.episodes=1 eval.validation_episodes=1"
ENV = """
import importlib, pathlib, time
import odd_envs

class Toy(odd_envs.Endless):
    def reward(self, action):
        while self.age == 20 and pathlib.Path("wait").exists():
            pathlib.Path("waiting").touch()
            time.sleep(0.05)
        late = importlib.import_module("la" + "te").RATE if self.age == 19 else 0
        return 1 + late + (float(pathlib.Path("level.txt").read_text()) if self.age == 18 else 0)
"""
FILES = {
    "mine.py": "import gymnasium\ngymnasium.register('Mine-v0', 'factory:make', max_episode_steps=20)\n",
    "factory.py": "import importlib\ndef make():\n    return importlib.import_module('toy').Toy()\n",
    "toy.py": ENV,
    "late.py": "import importlib\nRATE = 100 + importlib.import_module('simulator').RATE\n",
    "level.txt": "1000",
    "lib/site-packages/simulator/__init__.py": "RATE = 0\n",
    "lib/site-packages/Sim-1.7.dist-info/METADATA": "Name: Sim\nVersion: 1.7\n",
    "lib/site-packages/Sim-1.7.dist-info/RECORD": "simulator/__init__.py,sha256=a,9\n",
}


@pytest.fixture
def project(monkeypatch):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(Path("lib/site-packages").resolve()), prepend=":")


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def scores(*studies):
    results = read([f"results/{study}" for study in studies])
    return {results.label(name): rows["score"].tolist() for name, rows in results.scores.groupby("condition")}


@pytest.mark.long
def test_an_edit_reaches_no_run_of_a_live_sweep_and_stops_the_next(project):
    Path("wait").touch()
    with background(f"{RANDOM} seed=range(3) cluster.workers=1") as sweep:
        wait_until(Path("waiting").exists)
        edit("toy.py", "return 1 +", "return 2 +")
        edit("late.py", "100", "200")
        Path("wait").unlink()
        assert sweep.wait(120) == 0
    assert list(scores("default").values()) == [[1120] * 3]

    edit("factory.py", "Toy()", "Toy(None)")
    edit("level.txt", "1000", "2000")
    edit("lib/site-packages/Sim-1.7.dist-info/METADATA", "1.7", "2.7")
    code, output = cli(f"{RANDOM} seed=3")
    assert code == 1
    for changed in ("toy", "late", "factory", "the file level.txt", "the package simulator (1.7"):
        assert f"the code of {changed}" in output

    assert cli(f"{RANDOM} seed=range(2) study=after")[0] == 0
    assert scores("default", "after") == {"study=default": [1120] * 3, "study=after": [2240] * 2}


@pytest.mark.long
def test_evaluations_by_other_code_are_refused_and_then_named(project):
    assert cli(f"{RANDOM} seed=0,1")[0] == 0
    first, second = sorted(Path("results/default").glob("*/seed*"))
    assert cli(f"evaluate {first} eval.seed=1")[0] == 0
    assert read(["results/default"]).left_out == [
        f"{RunFolder(second).name} has no evaluation seed=1, which other seeds have"
    ]
    edit("late.py", "100", "200")
    assert "late has changed" in cli("evaluate results/default eval.seed=1")[1]
    assert cli("evaluate results/default eval.seed=1 code=accept")[0] == 0
    (note,) = read(["results/default"]).notes
    assert "The code of late changed between or during the evaluations seed=1" in note


def test_a_condition_does_not_depend_on_its_neighbours_code():
    Path("theirs.py").write_text("import toys\nclass Theirs(toys.Scripted):\n    pass\n")
    assert cli("-m agent=scripted agent._target_=toys.Scripted,theirs.Theirs", *TOYS)[0] == 0
    codes = [status(folder)["code"] for folder in Path("results/default").glob("*/seed0")]
    assert sorted("theirs" in code["modules"] for (code,) in codes) == [False, True]
    assert [code["files"] for (code,) in codes] == [{}, {}]


class TiltedSettings(CountingSettings):
    tilt: float = 0.5
    size: tuple[int, int] = (2, 3)

    @field_validator("tilt")
    @classmethod
    def _in_radians(cls, degrees):
        return math.radians(degrees)


class Tilted(Counting):
    Settings = TiltedSettings


@pytest.mark.parametrize(("typed", "tilt"), [("+env.tilt=180", math.pi), ("", 0.5)])
def test_a_validator_is_applied_once_to_what_was_typed_and_never_to_a_default(typed, tilt):
    (job,) = make_plan(requests(f"agent=scripted env._target_=test_identity.Tilted {typed}"), check).jobs
    settings = Part.load("env", job.folder.read_config()["env"]).settings
    assert (settings.tilt, settings.size) == (tilt, (2, 3))


def test_values_that_json_cannot_hold_arrive_and_stay_apart():
    values = ["inf", "-inf", "nan", "null", "1", "true"]
    asked = requests(
        *(f"agent=random env=gym env.id=odd_envs:OddEndless-v0 +env.kwargs.fault={each}" for each in values)
    )
    for _ in range(2):  # the second time they are stored
        jobs = make_plan(asked, once_for_all_seeds(check)).jobs
        found = [job.folder.read_config()["env"]["kwargs"]["fault"] for job in jobs]
        assert list(map(repr, found)) == ["inf", "-inf", "nan", "None", "1", "True"]


def test_a_run_copied_under_another_name_is_evaluated_and_reported_where_it_lies():
    assert cli("agent=scripted", *TOYS)[0] == 0
    shutil.copytree(next(Path("results/default").glob("*/seed0")), "kept/best")
    assert cli("evaluate kept/best eval.seed=1", *TOYS)[0] == 0
    assert read(["kept/best"]).scores["task"].tolist() == ["train", "train/seed=1"]
    assert sorted(path.name for path in Path().iterdir()) == ["kept", "results"]


@pytest.mark.long
def test_a_tuner_is_given_the_mean_over_seeds_and_does_not_tune_them():
    tuner = "hydra/sweeper=optuna hydra.sweeper.direction=maximize hydra.sweeper.n_trials=2"
    code, output = cli(f"-m {tuner} agent=random env.resolution=range(16,32) eval.episodes=1 seed=100,101")
    assert code == 0, output
    means = [
        sum(RunFolder(condition / f"seed{seed}").validation_score() for seed in (100, 101)) / 2
        for condition in Path("results/default").glob("random-*")
    ]
    best = yaml.safe_load(Path("results/default/optimization_results.yaml").read_text())
    assert (best["best_value"], len(best["best_params"])) == (pytest.approx(max(means)), 1)
