"""Whatever stops a run, it goes on to the same numbers. tests/kills.py does this at length."""

import random
import resource
import subprocess
from pathlib import Path

import pytest
from helpers import LAUNCH, TOYS, cli, execute, numbers, status
from kills import survive


@pytest.mark.long
def test_killed_at_random_moments_a_run_ends_with_the_same_numbers():
    assert len(survive("ddqn", 2, random.Random(0))) == 2


def test_a_full_disk_is_named_and_the_run_goes_on_from_its_last_checkpoint():
    """Files past a size cannot be written. The state grows past it after some checkpoints."""
    command = "agent=scripted steps=40 log_every=1 checkpoint_every=0 +agent.bytes_an_update=10000"
    done = subprocess.run(
        [*LAUNCH, *command.split(), *TOYS],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    (folder,) = Path("results/default").glob("*/seed0")
    assert done.returncode == 1
    assert "cannot write" in done.stdout
    assert "state.pt. Make room" in status(folder)["error"]
    assert cli(command, *TOYS)[0] == 0
    assert "Resumed at" in (folder / "log.txt").read_text()
    execute(command, Path("whole"))
    assert numbers(folder) == numbers(Path("whole"))
