"""One process at a time writes in a run's folder."""

import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from helpers import TOYS, background, cli, execute, numbers, states, status, wait_until

from worldsweep.store.lease import JOB_VARIABLE, Lease, Owner, Superseded, holder, leased

SLOW = "agent=scripted steps=300 log_every=1 +agent.seconds=0.1 +agent.hurry=hurry"


def on_another_node(lease, **changes):
    path = lease.staging_dir.with_name("owner.json")
    owner = Owner.model_validate_json(path.read_text())
    path.write_text(owner.model_copy(update={"host": "elsewhere", **changes}).model_dump_json())
    return path


def test_of_many_that_try_at_once_one_gets_the_lease(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        for _ in range(30):
            (lease,) = filter(None, threads.map(Lease.take, [tmp_path] * 8))
            lease.release()


def test_a_heartbeat_keeps_the_lease(tmp_path):
    with leased(tmp_path) as lease:
        owner = on_another_node(lease)
        assert Lease.take(tmp_path) is None
        os.utime(owner, (0, time.time() - 121))
        assert holder(tmp_path) is None
    with leased(tmp_path, seconds=0.4) as lease:
        os.utime(on_another_node(lease), (0, 0))
        wait_until(lambda: holder(tmp_path))


def test_a_job_is_dead_only_if_slurm_says_so_or_it_has_been_restarted(tmp_path, monkeypatch):
    on_another_node(Lease.take(tmp_path), job="7_1")
    assert holder(tmp_path, None)
    assert holder(tmp_path, {"7_1"})
    assert not holder(tmp_path, {"7_2"})
    monkeypatch.setenv(JOB_VARIABLE, "7_1")
    assert holder(tmp_path)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert not holder(tmp_path)


def test_a_superseded_attempt_can_neither_write_remove_nor_append(tmp_path):
    old, path = Lease.take(tmp_path), tmp_path / "file"
    with old.start_file(path, b"old") as handle:
        os.utime(on_another_node(old), (0, 0))
        Lease.take(tmp_path).write(path, b"new")
        handle.write(b" and more")
    with pytest.raises(Superseded):
        old.write(path, b"old")
    with pytest.raises(Superseded):
        old.remove(path)
    assert path.read_bytes() == b"new"


def test_a_run_moves_no_open_file_to_another_folder_which_beegfs_refuses(tmp_path, monkeypatch):
    def as_on_beegfs(move):
        def moved(source, target):
            is_open = Path(source).resolve() in {Path(each.path) for each in psutil.Process().open_files()}
            if is_open and Path(source).parent != Path(target).parent:
                raise OSError(errno.EBUSY, "Device or resource busy")
            moves.append(Path(target).name)
            return move(source, target)

        return moved

    moves = []
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, as_on_beegfs(getattr(os, name)))
    execute("agent=scripted", tmp_path)
    assert {"metrics.jsonl", "state.pt"} <= {*moves}


def the_run():
    return next(Path("results/default").glob("*/seed0"), Path("not yet"))


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.long
def test_a_frozen_run_that_was_taken_over_writes_nothing_when_it_wakes():
    command = f"{SLOW} checkpoint_every=0.2 cluster.lease_seconds=2"
    with background(command, *TOYS) as frozen:
        wait_until(lambda: status(the_run())["saved_rows"] > 3)
        os.killpg(frozen.pid, signal.SIGSTOP)
        wait_until(lambda: not holder(the_run()))
        assert [row["state"] for row in states().values()] == ["interrupted"]
        Path("hurry").touch()
        assert cli(command, *TOYS)[0] == 0
        before = contents(the_run())
        os.killpg(frozen.pid, signal.SIGCONT)
        assert "Traceback" not in frozen.communicate(timeout=60)[0]
    assert contents(the_run()) == before
    execute(SLOW, Path("whole"))
    assert numbers(the_run()) == numbers(Path("whole"))


def test_a_sweep_started_twice_at_once_runs_each_seed_once():
    command = "-m agent=scripted +agent.seconds=0.05 seed=range(6) cluster.workers=2"
    with background(command, *TOYS) as one, background(command, *TOYS) as other:
        assert (one.wait(120), other.wait(120)) == (0, 0)
    found = [status(folder) for folder in Path("results/default").glob("*/seed*")]
    assert [(each["state"], len(each["provenance"])) for each in found] == [("done", 1)] * 6


def test_status_follows_a_local_sweep_and_cancel_stops_it():
    command = f"-m {SLOW} seed=0,1 cluster.workers=1"
    with background(command, *TOYS) as sweep:
        wait_until(lambda: status(the_run())["update"])
        first, second = states().values()
        assert (first["state"], second["state"]) == ("running", "queued")
        assert first["seconds_left"] > 0
        assert "only a whole study" in cli(f"cancel {the_run()}")[1]
        assert "Cancelled 2 run(s)" in cli("cancel results/default")[1]
        assert sweep.wait(60) == 143
    assert [status(folder)["state"] for folder in the_run().parent.iterdir()] == ["interrupted"] * 2
    assert (the_run() / "checkpoint/state.pt").exists()

    with background(command, *TOYS) as sweep:
        wait_until(lambda: status(the_run())["state"] == "running")
        family = [psutil.Process(sweep.pid), *psutil.Process(sweep.pid).children(recursive=True)]
        os.killpg(sweep.pid, signal.SIGKILL)
        psutil.wait_procs(family, 5)
    assert status(the_run())["state"] == "running"
    assert [(row["state"], row["cause"]) for row in states().values()] == [
        ("interrupted", "its process died"),
        ("interrupted", "it never started"),
    ]
    assert "2 interrupted" in cli("status --watch")[1]
