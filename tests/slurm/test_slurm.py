"""Sweeps on a real SLURM. `make test-slurm` starts one. Its GPUs are pretend, so runs use device=cpu."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import EXAMPLES, LAUNCH, TESTS, TOYS, cli, execute, numbers, states, status, wait_until

pytestmark = pytest.mark.skipif("TEST_CLUSTER" not in os.environ, reason="run by `make test-slurm`")

SLURM = "-m agent=scripted cluster=slurm device=cpu"
SLOW = "steps=300 log_every=1 +agent.seconds=1.0 +agent.hurry=hurry"


def slurm(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout


def folders():
    return sorted(Path("results").glob("*/*/seed*"))


def attempts_under_way(count):
    def ready():
        found = [status(folder) for folder in folders()]
        return all(
            len(each["provenance"]) == count and each["state"] == "running" and each["update"]
            for each in found
        )

    wait_until(ready)


def finishes_like_a_run_never_stopped():
    Path("hurry").touch()
    wait_until(lambda: all(status(folder)["state"] == "done" for folder in folders()))
    for folder in folders():
        execute(f"agent=scripted {SLOW} seed={folder.name.removeprefix('seed')}", Path("whole", folder.name))
        assert numbers(folder) == numbers(Path("whole", folder.name))
        assert "Resumed at" in (folder / "log.txt").read_text()


def test_at_its_time_limit_a_job_saves_and_is_requeued():
    assert cli(f"{SLURM} {SLOW} seed=0,1 cluster.runs_per_job=2 cluster.minutes=1", *TOYS)[0] == 0
    attempts_under_way(2)
    finishes_like_a_run_never_stopped()


def test_requeued_jobs_go_on_with_the_code_that_was_submitted():
    Path("lab").mkdir()
    Path("lab/mine.py").write_text("import toys\n\nclass Mine(toys.Scripted):\n    pass\n")
    shutil.copy(TESTS / "toys.py", "toys.py")
    assert cli(f"{SLURM} {SLOW} agent._target_=lab.mine.Mine", *TOYS)[0] == 0
    attempts_under_way(1)
    for edited in ("lab/mine.py", "toys.py"):
        Path(edited).write_text("raise SystemExit('the edit reached the job')\n")
    (row,) = states().values()
    slurm(f"scontrol requeue {row['job']}")
    attempts_under_way(2)
    finishes_like_a_run_never_stopped()


def test_cancelled_runs_save_and_go_on_when_submitted_again():
    command = f"{SLURM} {SLOW} seed=0,1 cluster.runs_per_job=2"
    assert cli(command, *TOYS)[0] == 0
    attempts_under_way(1)
    assert "0 run(s) to do, 0 already finished, 2 left alone" in cli(command, *TOYS)[1]
    assert "Cancelled 2 run(s)" in cli("cancel results/default")[1]
    assert {row["state"] for row in states().values()} == {"interrupted"}
    assert "2 run(s) to do" in cli(command, *TOYS)[1]
    finishes_like_a_run_never_stopped()


def test_a_job_that_is_only_warned_by_sigterm_comes_back():
    """As in a preemption's grace time."""
    assert cli(f"{SLURM} {SLOW}", *TOYS)[0] == 0
    attempts_under_way(1)
    slurm(f"scancel --signal=TERM {next(iter(states().values()))['job']}")
    attempts_under_way(2)
    finishes_like_a_run_never_stopped()


def test_packed_gpu_jobs_finish_around_a_run_that_raises_and_can_be_evaluated():
    options = "cluster.gpus=1 cluster.runs_per_job=2 cluster.wait=true cluster.memory=2G"
    options += " cluster.sbatch.comment=hello"
    setup = "cluster.setup=['echo $CUDA_VISIBLE_DEVICES >> gpus.txt']"
    command = f"{SLURM} {options} +agent.seed=${{seed}} +agent.raises=[1] seed=range(4)"
    code, output = cli(command, setup, "study=it's größe #1", *TOYS)
    assert code == 1
    assert "seed1: RuntimeError: the [bold]gears[/bold] jammed" in output
    rows = sorted(states().values(), key=lambda row: row["run"][-1])
    assert [row["state"] for row in rows] == ["done", "failed", "done", "done"]
    assert rows[0]["job"] == rows[2]["job"] != rows[1]["job"]
    assert [gpu.isdigit() for gpu in Path("gpus.txt").read_text().split()] == [True, True]
    job = slurm(f"scontrol show job {rows[0]['job']}")
    assert all(part in job for part in ("gpu:1", "CPUs/Task=2", "MinMemoryNode=2G", "Comment=hello"))

    assert (
        cli("evaluate results eval.seed=1 cluster=slurm device=cpu cluster.wait=true cluster.runs_per_job=3")[
            0
        ]
        == 0
    )
    assert [status(path)["state"] for path in Path("results").glob("*/*/*/evaluations/seed=1")] == [
        "done"
    ] * 3


def test_a_job_that_asked_for_a_gpu_does_not_fall_back_to_the_cpu():
    code, output = cli(
        "agent=scripted cluster=slurm cluster.wait=true",
        "cluster.setup=['export CUDA_VISIBLE_DEVICES=']",
        *TOYS,
    )
    assert code == 1
    assert "this job asked for a GPU" in output


def test_a_job_that_dies_before_its_run_starts_shows_why():
    code, output = cli(f"{SLURM} cluster.wait=true", "cluster.setup=['no_such_module || exit 3']", *TOYS)
    assert code == 1
    assert "no_such_module: command not found" in output
    assert [row["state"] for row in states().values()] == ["failed"]


def test_a_requeued_job_is_not_submitted_again_while_its_epilog_runs():
    command = f"{SLURM} {SLOW}"
    assert cli(command, *TOYS)[0] == 0
    attempts_under_way(1)
    job = next(iter(states().values()))["job"]
    (hold := Path(os.environ["TEST_CLUSTER"], f"hold-{job}")).touch()
    try:
        slurm(f"scontrol requeue {job}")
        wait_until(lambda: status(folders()[0])["state"] == "interrupted")
        assert "0 run(s) to do, 0 already finished, 1 left alone" in cli(command, *TOYS)[1]
        assert slurm(f"squeue -h -j {job} -o %T").strip() == "COMPLETING"
    finally:
        hold.unlink()
    attempts_under_way(2)
    finishes_like_a_run_never_stopped()


def test_a_sweep_from_inside_an_allocation_gets_its_own_options():
    sweep = shlex.join([*LAUNCH, *f"{SLURM} cluster.partition=main cluster.wait=true".split(), *TOYS])
    outer = "SBATCH_PARTITION=closed SBATCH_TIMELIMIT=3 srun --mem-per-cpu=1G --ntasks=1 --cpus-per-task=3"
    slurm(f"{outer} timeout 200 {sweep}")
    (row,) = states().values()
    job = slurm(f"scontrol show job {row['job']}")
    assert row["state"] == "done"
    assert all(part in job for part in ("Partition=main", "TimeLimit=04:00:00", "MinMemoryNode=6G"))


@pytest.mark.parametrize(("memory", "lines"), [("0", ["#SBATCH --mem=0"]), ("site", [])])
def test_jobs_for_a_named_cluster_are_followed_and_cancelled_there(memory, lines, monkeypatch):
    """These commands see only the cluster that they are told of, as if the login node's were another."""
    for name in ("squeue", "scancel", "sacct"):
        Path(name).write_text(
            f'#!/bin/sh\ncase "$*" in *--clusters=test*) exec {shutil.which(name)} "$@";; esac\n'
        )
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    options = f"cluster.partition=closed cluster.sbatch.clusters=test cluster.memory={memory}"
    assert cli(f"{SLURM} {options}", *TOYS)[0] == 0
    (script,) = Path("results").glob("*/.sweeps/*/slurm/*_submission.sh")
    assert [line for line in script.read_text().splitlines() if "--mem" in line] == lines
    assert [row["state"] for row in states().values()] == ["queued"]
    assert "Cancelled 1 run(s)" in cli("cancel results")[1]
    assert [row["state"] for row in states().values()] == ["interrupted"]


def test_the_doctor_has_a_job_requeued_and_leaves_none_behind():
    output = cli("doctor cluster=slurm device=cpu fast=false")[1]
    assert "ok: training: PlaNet trains on cpu" in output
    assert "was requeued, and resumed" in output
    assert not [*Path("results").iterdir()]


def test_a_bad_partition_gives_slurms_own_reason():
    code, output = cli(f"{SLURM} cluster.partition=nowhere", *TOYS)
    assert code == 1
    assert output.count("invalid partition specified: nowhere") == 1
    assert not folders()


def test_arrays_are_split_and_only_what_is_not_queued_is_submitted(monkeypatch):
    command = f"{SLURM} cluster.partition=closed"
    assert cli(f"{command} seed=range(6)", *TOYS)[1].count("Queued") == 2  # MaxArraySize is 4
    assert "3 run(s) to do, 0 already finished, 6 left alone" in cli(f"{command} seed=range(9)", *TOYS)[1]
    rows = states().values()
    assert {row["state"] for row in rows} == {"queued"}
    assert len({row["job"] for row in rows}) == 9

    with monkeypatch.context() as patch:
        Path("squeue").write_text("#!/bin/sh\necho 'Unable to contact slurm controller' >&2; exit 1\n")
        Path("squeue").chmod(0o755)
        patch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
        assert {row["state"] for row in states().values()} == {"queued"}
        assert "cannot tell which runs are still in the queue" in cli(f"{command} seed=range(9)", *TOYS)[1]

    assert "leaves no room" in cli(f"{command} seed=9 cluster.max_jobs=9", *TOYS)[1]
    assert "Cancelled 9 run(s)" in cli("cancel results")[1]
    assert {row["state"] for row in states().values()} == {"interrupted"}


def test_under_a_cap_each_job_takes_run_after_run(monkeypatch):
    monkeypatch.setenv("LOGNAME", "nobody")  # whose jobs are counted: the other tests' come and go
    assert cli(f"{SLURM} seed=range(5) cluster.max_jobs=2 cluster.wait=true", *TOYS)[0] == 0
    assert [row["state"] for row in states().values()] == ["done"] * 5
    assert len({row["job"] for row in states().values()}) == 2


def test_decide_waits_for_each_batch_of_a_users_own_parts():
    options = (
        "--batch 2 --budget 4 --alpha 0.2 cluster=slurm device=cpu cluster.runs_per_job=2 eval.episodes=2"
    )
    conditions = "hydra.sweeper.conditions=['agent=oracle planner=annealing','agent=random']"
    code, output = cli(f"decide env=puck --config-dir {EXAMPLES} {options}", conditions)
    assert code == 0, output
    assert "After 4 of at most 4 seeds:\n  train: agent=oracle" in output
    assert " is higher than " in output
    assert all(status(folder)["provenance"][0]["job"] for folder in folders())


def test_an_experiment_waits_for_its_runs_and_then_submits_its_evaluations():
    small = (
        "recipe=smoke env.resolution=16 seed=0 eval.episodes=1 eval.every=0 fast=false hydra.sweeper.only=[Q]"
    )
    assert cli(f"experiment=pendulum_value {small} cluster=slurm device=cpu")[0] == 0
    wait_until(lambda: [row["state"] for row in states().values()] == ["done", "done"])
    run, evaluation = states().values()
    assert evaluation["run"].endswith("planner.averaged=true")
    assert None is not run["job"] != evaluation["job"]


def test_each_task_of_a_users_suite_runs_in_a_job_with_the_users_wrapper():
    shutil.copy(TESTS / "gym_toys.py", "mine.py")
    options = (
        "cluster=slurm device=cpu cluster.runs_per_job=2 cluster.wait=true env.horizon=3 eval.episodes=1"
    )
    suite = "suite=classic suite.task=CartPole-v1,Acrobot-v1 agent=random env.wrappers=[mine.Doubled]"
    code, output = cli(f"{suite} {options} --config-dir {EXAMPLES}")
    assert code == 0, output
    assert [status(folder)["score"] for folder in folders()] == [-6, 6]
    assert all(status(folder)["provenance"][0]["job"] for folder in folders())
