"""Runs that hang, studies that are copied or moved while live, and advice that must work."""

import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import TOYS, background, cli, execute, states, status, wait_until
from hypothesis import given
from hypothesis.extra import numpy as arrays
from test_lease import SLOW, the_run
from toys import Scripted

from worldsweep.runner.checkpoint import round_trip
from worldsweep.store.errors import UserError

HANGS = "agent=random env=gym env.id=odd_envs:OddEndless-v0 env.kwargs.fault=hang cluster.lease_seconds=1"


@pytest.mark.long
@pytest.mark.parametrize("orphaned", [False, True])
def test_a_run_that_hangs_is_shown_as_stalled_and_cancel_ends_it(orphaned):
    with background(HANGS) as sweep:
        wait_until(lambda: Path("hanging").read_text())
        worker = psutil.Process(int(Path("hanging").read_text()))
        wait_until(lambda: [row["state"] for row in states().values()] == ["stalled"])
        if orphaned:
            sweep.kill()
        assert "Cancelled 1 run(s)" in cli("cancel results/default")[1]
        assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
        assert sweep.wait(60) == (-9 if orphaned else 143)
    assert status(the_run())["state"] == "interrupted"


@pytest.mark.long
def test_cancel_on_a_copy_leaves_the_original_and_a_move_leaves_one_folder():
    with background(f"-m {SLOW} seed=0,1 cluster.workers=1 checkpoint_every=0.1", *TOYS) as sweep:
        wait_until(lambda: status(the_run())["saved_rows"])
        os.killpg(sweep.pid, signal.SIGSTOP)
        shutil.copytree("results/default", "copy")
        os.killpg(sweep.pid, signal.SIGCONT)
        assert "Nothing was queued or running" in cli("cancel copy")[1]
        assert [row["state"] for row in states().values()] == ["running", "queued"]
        Path("results/default").rename("results/renamed")
        assert "was moved while the sweep ran" in sweep.communicate(timeout=60)[0]
    assert os.listdir("results") == ["renamed"]  # noqa: PTH208
    Path("hurry").touch()
    assert cli(f"-m {SLOW} seed=0,1 study=renamed", *TOYS)[0] == 0
    assert "Resumed at" in next(Path("results/renamed").glob("*/seed0/log.txt")).read_text()


@pytest.mark.long
@pytest.mark.parametrize("seconds", [0, 0.1, 0.3, 0.6, 0.9, 1.3, 2])
def test_ctrl_c_during_start_up_gives_no_traceback(seconds):
    with background(SLOW, *TOYS) as sweep:
        # Before that, Python itself is starting.
        wait_until(lambda: "pydantic" in Path(f"/proc/{sweep.pid}/maps").read_text())
        time.sleep(seconds)
        os.killpg(sweep.pid, signal.SIGINT)
        output = sweep.communicate(timeout=60)[0]
    assert (sweep.returncode, "Traceback" in output) == (130, False), output


@pytest.mark.long
def test_the_advice_about_a_finished_runs_damaged_checkpoint_works():
    assert cli("agent=scripted", *TOYS)[0] == 0
    (the_run() / "checkpoint/state.pt").write_bytes(b"rot")
    code, output = cli("evaluate results/default eval.seed=1", *TOYS)
    assert (code, f"move {the_run().resolve()} out of the study" in output) == (1, True)
    the_run().rename("damaged")
    assert "1 run(s) to do" in cli("agent=scripted", *TOYS)[1]
    assert cli("evaluate results/default eval.seed=1", *TOYS)[0] == 0


NUMBERS = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0)))
def test_numpys_numbers_come_back_from_a_checkpoint_as_they_were(array):
    found = round_trip(saved := [array, array.T, array.max(initial=0)])
    for before, after in zip(saved, found, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert type(after) is type(before)


class Hoarder(Scripted):
    def state_dict(self):
        return {"losses": np.array([object()]) if self.updated else None}

    updated = False

    def update(self, number):
        self.updated = number + 1
        return {"loss": torch.zeros(())}


def test_what_no_checkpoint_can_hold_stops_the_run_at_its_first_update(tmp_path):
    with pytest.raises(UserError, match="only tensors and plain Python values"):
        execute("agent=scripted agent._target_=test_stopping.Hoarder steps=1000 log_every=1", tmp_path)
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == 1
