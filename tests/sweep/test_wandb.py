"""The real W&B client, offline and against a stand-in."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from helpers import TOYS, background, cli, config, metrics, status, wait_until
from stand_in import StandIn, offline_history

from worldsweep.runner.job import Job
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.tracking import dashboard
from worldsweep.sweep.tracking.uploader import uploading

KEY = "0123456789abcdef0123456789abcdef01234567"
SWEEP = (
    "-m agent=scripted steps=150 log_every=1 +agent.seconds=0.2 +agent.hurry=hurry seed=0,1 cluster.workers=2"
)


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with StandIn() as stand_in:
        (tmp_path / "home").mkdir()
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        monkeypatch.setenv("WANDB_BASE_URL", stand_in.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        yield stand_in
        stand_in.shutdown()


def folders():
    return sorted(Path("results/default").glob("*/seed*"))


def ours(rows):
    return [
        {key: value for key, value in row.items() if not key.startswith(("_", "time/", "pictures/"))}
        for row in rows
    ]


@pytest.mark.long
def test_across_a_kill_and_syncs_every_row_arrives_once_in_its_own_run(server):
    command = f"{SWEEP} checkpoint_every=1 wandb.mode=online wandb.project=pilot wandb.tags=[first]"
    with background(command, *TOYS) as sweep:
        wait_until(lambda: sum(map(bool, server.history.copy().values())) == 2)
        os.killpg(sweep.pid, signal.SIGKILL)
    Path("hurry").touch()
    code, output = cli(command, *TOYS)
    assert code == 0
    assert "W&B" not in output
    for folder in folders():
        name = status(folder)["id"]
        assert len(status(folder)["provenance"]) == 2
        assert ours(server.history[name]) == metrics(folder)
        assert server.summaries[name]["test/train/return"] == metrics(folder)[-1]["test/train/return"]
        run = server.runs[name]
        assert (run["project"], run["tags"], run["groupName"]) == (
            "pilot",
            ["first"],
            f"default/{folder.parent.name}",
        )
        assert json.loads(run["config"])["seed"]["value"] == int(folder.name.removeprefix("seed"))
        assert any(name in path and path.endswith(".gif") for path in server.uploads)

    for _ in range(2):
        code, output = cli("sync results/default")
        assert (code, output.count("W&B has its"), "WARNING" in output) == (0, 2, False)
    assert [ours(server.history[status(folder)["id"]]) for folder in folders()] == list(
        map(metrics, folders())
    )
    (view,) = server.views.values()
    assert "validation/train/return" in view["spec"]
    (report,) = (name for name, run in server.runs.items() if run["jobType"] == "report")
    assert len(server.history[report]) == 1
    assert any("summary" in path and b"ci_low" in content for path, content in server.uploads.items())
    assert not [
        path for path in Path("results").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


@pytest.mark.long
def test_offline_each_run_has_one_whole_record_and_sync_sends_it_later(server):
    command = f"{SWEEP} wandb.mode=offline"
    with background(command, *TOYS) as sweep:
        wait_until(lambda: len(folders()) == 2 and all(status(folder)["update"] for folder in folders()))
        os.killpg(sweep.pid, signal.SIGTERM)
        sweep.wait(60)
    Path("hurry").touch()
    assert cli(command, *TOYS)[0] == 0
    for folder in folders():
        (record,) = folder.glob("wandb/offline-run-*/run-*.wandb")
        assert ours(offline_history(record)) == metrics(folder)
    assert not server.runs
    assert not [
        path for path in Path("results").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]

    assert cli("sync results/default wandb.project=later")[0] == 0
    assert [ours(server.history[status(folder)["id"]]) for folder in folders()] == list(
        map(metrics, folders())
    )
    assert {run["project"] for run in server.runs.values()} == {"later"}


@pytest.mark.long
def test_a_run_that_was_deleted_there_blocks_no_other(server):
    Path("hurry").touch()
    assert cli(SWEEP, *TOYS)[0] == 0
    deleted, kept = folders()
    server.deleted.add(status(deleted)["id"])
    code, output = cli("sync results/default")
    assert (code, "W&B refused 1 run(s)" in output, len(server.views)) == (1, True, 1), output
    assert ours(server.history[status(kept)["id"]]) == metrics(kept)

    for held in (server.runs, server.history, server.summaries):
        held.clear()
    jobs = [
        Job(config("agent=scripted wandb.mode=online"), RunFolder(each.resolve()), None, 0, {})
        for each in folders()
    ]
    with uploading(jobs, []):
        pass
    assert ours(server.history[status(kept)["id"]]) == metrics(kept)


def test_logged_out_training_goes_on_and_sync_says_why(monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    code, output = cli("agent=scripted wandb.mode=online", *TOYS)
    assert code == 0
    assert "worldsweep sync sends the rest" in output
    code, output = cli("sync results")
    assert code == 1
    assert "API key" in output


def test_a_server_that_never_answers_does_not_hold_training_up(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with background(f"{SWEEP} wandb.mode=online", *TOYS):
            silent.settimeout(60)
            with silent.accept()[0]:
                Path("hurry").touch()
                wait_until(lambda: [status(folder)["state"] for folder in folders()] == ["done"] * 2)


def test_a_lava_dashboard_has_ood_success_by_difficulty_and_model_accuracy():
    keys = {
        "step",
        "loss/td",
        "validation/train/success",
        "validation/ood_0.35/model/next_state",
        "test/train/success",
    }
    keys |= {"test/ood_0.55/success", "test/ood_0.25/success", "test/ood_0.35/noplan/success"}
    found = {section.name: section.panels for section in dashboard.sections(keys, "step")}
    assert found["Final scores"][1].metrics == ["test/ood_0.25/success", "test/ood_0.55/success"]
    assert [panel.y for panel in found["Model accuracy"]] == [["validation/ood_0.35/model/next_state"]]
    assert [panel.groupby for panel in found["Curves by condition"]] == ["condition"]
