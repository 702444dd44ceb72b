"""The program as users run it."""

import importlib.metadata
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from helpers import LAUNCH, TOYS, background, cli, config, metrics, numbers, parts, states, status, wait_until

from worldsweep.runner import hardware
from worldsweep.runner.job import Job
from worldsweep.store.errors import UserError
from worldsweep.sweep.local.pool import has_room, least_used_gpu

STUDY = Path("results/default")


def only(pattern):
    (path,) = STUDY.glob(pattern)
    return path


def test_a_sweep_reports_and_a_second_one_runs_only_what_is_new():
    sweep = "-m recipe=smoke env.resolution=32 agent.action_repeat=10 eval.every=0"
    sweep += " study=größe_2027 augment=none,mirror"
    assert cli(f"{sweep} seed=range(2)")[0] == 0
    first = {
        path: path.stat().st_mtime_ns
        for path in Path("results").rglob("*.*")
        if ".sweeps" not in path.parts and path.is_file()
    }
    code, output = cli(f"{sweep} seed=range(3)")
    assert code == 0
    assert "2 run(s) to do, 4 already finished" in output
    assert all(path.stat().st_mtime_ns == written for path, written in first.items())
    assert [path.name for path in Path().iterdir()] == ["results"]

    code, output = cli("report results/größe_2027")
    assert code == 0
    assert "augment=mirror" in output
    assert "report/index.html" in output
    scores = pd.read_csv("results/größe_2027/report/scores.csv")
    assert len(scores) == 6
    for row in scores.itertuples():
        folder = Path("results/größe_2027", row.condition, f"seed{row.seed}")
        assert row.score == pytest.approx(metrics(folder)[-1]["test/train/return"])
        assert status(folder)["state"] == "done"
        assert status(folder)["provenance"][0]["torch"] == torch.__version__  # with its build, such as +cu130
    assert status(folder)["provenance"][0]["versions"]["torch"] == importlib.metadata.version("torch")


def test_a_resolved_config_is_shown_with_its_lists():
    code, output = cli("--cfg job --resolve recipe=paper env.resolution=32")
    assert (code, yaml.safe_load(output)["agent"]["vision"]["encoder_kernels"]) == (0, [5, 4, 4])


def test_failures_are_listed_stop_nothing_and_are_tried_again(tmp_path):
    sweep = "-m agent=scripted +agent.seed=${seed} +agent.raises=[1] +agent.dies=[2] seed=range(4)"
    sweep += " +agent.unless=mended"
    code, output = cli(sweep, *TOYS)
    assert code == 1
    assert [status(only(f"*/seed{seed}"))["state"] for seed in range(4)] == [
        "done",
        "failed",
        "failed",
        "done",
    ]
    assert "seed1: RuntimeError: the [bold]gears[/bold] jammed" in output
    assert "seed2: its process was ended by SIGKILL" in output
    assert str(only("*/seed1/log.txt")) in output
    assert "Traceback" in only("*/seed1/log.txt").read_text()

    (tmp_path / "mended").touch()
    code, output = cli(sweep, *TOYS)
    assert code == 0
    assert "2 run(s) to do, 2 already finished" in output


def test_a_diverged_run_says_where_and_stays():
    command = "recipe=smoke env.resolution=32 agent.learning_rate=1e30"
    for to_do in (1, 0):
        code, output = cli(command)
        assert code == 0
        assert f"{to_do} run(s) to do" in output
        assert "diverged" in output
        assert "at step 200" in output
    assert status(only("*/seed0"))["state"] == "diverged"


@pytest.mark.long
def test_killed_in_any_way_a_run_ends_with_the_same_numbers():
    command = (
        "recipe=smoke env.resolution=32 augment=mirror_translate steps=400 agent.updates=200 eval.every=90"
    )
    assert cli(f"{command} study=whole")[0] == 0
    whole = next(Path("results/whole").glob("*/seed0"))
    folder = STUDY / whole.parent.name / "seed0"
    stops = [
        (os.killpg, signal.SIGINT, 130, "interrupted"),  # Ctrl-C
        (os.killpg, signal.SIGKILL, -9, "running"),
        (os.kill, signal.SIGTERM, 143, "interrupted"),
        (os.killpg, signal.SIGTERM, 143, "interrupted"),
        (os.kill, signal.SIGKILL, -9, "interrupted"),  # the orphaned run notices
    ]
    for attempt, (send, number, code, state) in enumerate(stops, 1):
        # A later attempt keeps the thread count of the first.
        with background(f"{command} checkpoint_every=0.1 cluster.threads={min(attempt, 2)}") as process:
            wait_until(lambda n=attempt: len(status(folder)["provenance"]) == n)
            goal = status(folder)["update"] + 15
            wait_until(lambda goal=goal: any(row["update"] > goal for row in metrics(folder)))
            send(process.pid, number)
            output = process.communicate(timeout=60)[0]
        assert (process.returncode, status(folder)["state"]) == (code, state)
        assert "Traceback" not in output
    assert cli(command)[0] == 0
    assert "Resumed at" in (folder / "log.txt").read_text()
    assert numbers(folder) == numbers(whole)


def test_an_experiment_lists_conditions_and_the_command_line_overrides_it():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(
        "# @package _global_\nstudy: mine\nhydra:\n  mode: MULTIRUN\n  sweeper:\n"
        "    params: {agent: random, seed: range(9), env: lava}\n"
        "    conditions: ['', 'agent=oracle env=lava_key,lava_turn_forward env.size=7']\n"
    )
    assert cli("experiment=mine seed=5 env.size=4 eval.episodes=2 --config-dir conf")[0] == 0
    assert sorted(states()) == [
        f"{name}-none-env.size=4/seed5"
        for name in ("oracle-lava_key", "oracle-lava_turn_forward", "random-lava")
    ]


def test_a_live_run_is_left_alone(tmp_path):
    command = f"agent=scripted +agent.waits_for={tmp_path}/go"
    with background(command, *TOYS) as first:
        wait_until(lambda: any(status(folder)["state"] == "running" for folder in STUDY.glob("*/seed0")))
        code, output = cli(command, *TOYS)
        assert code == 0
        assert "left alone" in output
        (tmp_path / "go").touch()
        assert first.wait(60) == 0
    assert len(status(only("*/seed0"))["provenance"]) == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("agent=plnet", "no agent 'plnet'. Did you mean 'planet'? Valid choices: cp, cp_graph, ddqn"),
        ("recipe=papr", "Valid choices: paper, smoke, tuned"),
        ("steps=-5", "steps=-5: should be greater than or equal to 0"),
        ("stepz=3", "no key 'stepz'. Did you mean 'steps'?"),
        ("+stepz=3", "no key 'stepz'. Did you mean 'steps'?"),
        ("agent.rssm.beleif=3", "no key 'agent.rssm.beleif'. Did you mean 'belief'?"),
        ("-m env.resolution=32,0 seed=range(3)", "env.resolution=0: should be greater than or equal to 16"),
        ("study=../x", "study=../x: should be the name of one folder"),
        ("-m seed=0,1.5", "seed=1.5: should be a valid integer"),
        ("device=gpu", "should be 'auto', 'cpu' or 'cuda'"),
        ("device=cuda", "Valid choices here: auto, cpu"),
        ("seed=0,1", "--multirun"),
        ("seed=[", "seed=["),
        ("-m seed=range(1000000000)", "more than 20000 runs"),
        ("-m seed=range(0)", "no values"),
        ("reprot results", "Did you mean 'report'?"),
        ("report nowhere", "nowhere does not exist"),
        ("status nowhere", "nowhere does not exist"),
        ("cancel .", ". holds no runs"),
        ("agent=cp env=pendulum", "agent=cp cannot work with env=pendulum"),
    ],
)
def test_bad_input_gets_one_message_and_starts_nothing(command, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code, output = cli(command)
    assert code == 1
    assert output.count("error: ") == 1
    assert message in output
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("planner=none", "valid choice is planner=cem"),
        ("agent=random planner=cem", "valid choice is planner=none"),
        ("planner.elites=500", r"elites \(500\) must not exceed candidates"),
        ("steps=4", "no episode has more than 3 frames"),
        ("recipe=paper env.resolution=48", "takes 32 or 64"),
        ("+eval.planner.horizn=3", "no key 'eval.planner.horizn'. Did you mean 'horizon'"),
        ("+eval.env.resolution=32", "is trained on"),
        ("agent._target_=nowhere.Agent", "cannot import"),
        ("agent._target_=os.system", "is not a subclass"),
        ("agent.learning_rate=nan", "agent.learning_rate=nan"),
        ("agent=cp env.difficulty=0.9", "8×8 worlds would have no room for a path"),
        ("agent=cp env.size=2", "env.size=2: should be greater than or equal to 3"),
        ("agent=cp env.size=3 agent.model.bottleneck.size=10", "the world has only 9 objects"),
        ("agent=cp augment=translate", "augment=translate cannot work with env=lava"),
        ("agent=planet env=lava", "agent=planet cannot work with env=lava"),
        ("agent=ddqn planner=graph", "it has no model; valid choices of planner: none, softmax"),
        ("agent=cp_graph planner=best_first", "it has no value network; valid choices of planner: graph"),
        ("agent=cp recipe=paper +eval.env.size=10", "is trained on"),
        (
            "agent=cp +agent.value.optimiser.knd=adam",
            "no key 'agent.value.optimiser.knd'. Did you mean 'kind'",
        ),
        ("agent=cp steps=100", "ends before learning starts"),
        ("agent=cp eval.tasks=[ood]", "no task 'ood'"),
        ("cluster=slurm cluster.gpus=0 device=cuda", "needs a job with a GPU"),
        ("cluster=slurm +cluster.sbatch.time=5", "use cluster.minutes"),
        ("cluster=slurm cluster.setup=['WANDB_API_KEY=abc']", "would be stored in the job script"),
    ],
)
def test_what_cannot_work_is_refused(command, message):
    with pytest.raises(UserError, match=message):
        parts(command)


@pytest.mark.parametrize(
    "command", ["--help", "report --help", "status --help", "--cfg job agent=oracle", "report scores.csv"]
)
def test_help_and_reports_do_without_torch(command):
    Path("scores.csv").write_text("a,b\n1,2\n3,5\n")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *LAUNCH[1:], *command.split()], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "worldsweep" in done.stdout or "index.html" in done.stdout
    assert " torch" not in done.stderr


def test_runs_fill_the_cores_or_the_gpus():
    def room(command, gpus, cores, per_gpu=None):
        job = Job(config(command), None, None, gpus, {})
        return next(count for count in range(99) if not has_room(job, [job] * count, cores, per_gpu))

    assert room("", gpus=0, cores=8) == 8
    assert room("cluster.threads=3", gpus=0, cores=8) == 2
    assert room("cluster.threads=9", gpus=0, cores=8) == 1
    assert [room("", gpus=2, cores=cores) for cores in (1, 8, 64)] == [2, 8, 16]
    assert room("", gpus=2, cores=64, per_gpu=3) == 6
    assert room("cluster.workers=20", gpus=1, cores=4) == 20
    assert room("cluster=slurm", gpus=1, cores=12, per_gpu=2) == 2
    assert room("cluster.workers=6", gpus=2, cores=4) == 6
    assert room("cluster=slurm cluster.threads=2", gpus=1, cores=6) == 3
    assert least_used_gpu(3, [0, 2, 1, 0, 2]) == 1
    assert least_used_gpu(0, [None]) is None


@pytest.mark.parametrize(
    ("command", "hardware_has_it", "started_with", "expected"),
    [
        ("recipe=paper", True, None, True),
        ("", True, None, False),
        ("cluster.precision=bfloat16", True, None, True),
        ("recipe=paper", False, None, False),
        ("recipe=paper fast=false", True, None, False),
        ("recipe=paper cluster.precision=float32", True, None, False),
        ("recipe=paper", True, "float32", False),
        ("cluster.precision=float32", True, "bfloat16", True),
        ("", False, "bfloat16", False),
    ],
)
def test_bfloat16_needs_hardware_and_a_run_keeps_its_precision(
    command, hardware_has_it, started_with, expected, monkeypatch
):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda _: hardware_has_it)
    assert hardware.choose(config(command), None, started_with).bfloat16 == expected
