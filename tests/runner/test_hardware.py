"""GPUs that torch cannot use, or that are full, as stand-ins that raise what torch does."""

import json
from pathlib import Path

import pytest
import torch
from helpers import TOYS, cli, config, states

from worldsweep.envs.jit import _NamedByKey
from worldsweep.runner import hardware
from worldsweep.store.errors import UserError
from worldsweep.sweep.planning import preflight


@pytest.fixture
def gpus(monkeypatch):
    """Two cards, of which the second raises whatever is put in the list."""
    faults, ones = [], torch.ones

    def on_gpu(*shape, device=None, **options):
        if device == torch.device("cuda", 1) and faults:
            raise RuntimeError(faults[0])
        return ones(*shape, **options)

    monkeypatch.setattr(torch, "ones", on_gpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(9, 0), (7, 5)][device.index])
    return faults


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("The NVIDIA driver on your system is too old (found version 12020).", "Update the driver"),
        ("CUDA error: no kernel image is available for execution on the device\nMore", "an older CUDA"),
    ],
)
def test_a_card_that_torch_cannot_use_stops_the_sweep_with_its_cure(gpus, fault, cure):
    gpus.append(fault)
    with pytest.raises(UserError, match=f"cannot use GPU 1: {fault[:20]}.*\n.*{cure}.*device=cpu"):
        preflight.check(config("agent=scripted"))
    assert preflight.check(config("agent=scripted device=cpu")).gpus == 0


def test_a_gpu_gets_bfloat16_only_when_it_is_asked_for_and_that_card_has_it(gpus):
    assert not hardware.choose(config("recipe=paper"), 0).bfloat16
    asked = config("cluster.precision=bfloat16")
    assert hardware.choose(asked, 0).bfloat16
    with pytest.raises(UserError, match="no bfloat16 hardware"):
        hardware.choose(asked, 1)


CROWDED = """
import os, pathlib, time, psutil, toys

class Large(toys.Scripted):
    def update(self, number):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(0.1)
        if sum(psutil.pid_exists(int(each.stem)) for each in pathlib.Path().glob("*.pid")) > ROOM:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return super().update(number)
"""


@pytest.mark.long
@pytest.mark.parametrize("room", [1, 0])
def test_runs_that_do_not_fit_together_take_turns_and_one_that_never_fits_names_what_to_lower(room):
    Path("large.py").write_text(CROWDED.replace("ROOM", str(room)))
    code, output = cli("-m agent=scripted agent._target_=large.Large seed=range(3) cluster.workers=3", *TOYS)
    rows = states().values()
    assert (code, [row["state"] for row in rows]) == (1 - room, ["done" if room else "failed"] * 3)
    assert room or "the GPU is full (CUDA out of memory). Free it, or lower one of eval.episodes" in output
    assert (
        max(len(json.loads(Path(row["path"], "status.json").read_text())["provenance"]) for row in rows) > 1
    )


def test_kernels_that_are_cached_at_the_same_moment_are_not_mixed_up(tmp_path):
    one, other = (_NamedByKey(str(tmp_path), "kernel", 0) for _ in range(2))
    other._load_index, write = dict, one._save_data  # it looked before the first had written
    one._save_data = lambda *data: (other.save("zen 5", "theirs"), write(*data))
    one.save("zen 3", "ours")
    assert [one.load("zen 5"), one.load("zen 3")] == ["theirs", "ours"]
