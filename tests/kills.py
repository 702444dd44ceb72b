"""Kill runs at random moments, resume them, and compare their numbers with those of runs never stopped.

python tests/kills.py 100 [AGENT...]
"""

import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from helpers import background, cli, numbers, status, wait_until

SETS = "recipe=smoke env.size=5 steps=2000 agent.warm_up=128 eval.every=25"
COMMANDS = {
    "planet": "recipe=smoke env.resolution=32 steps=800 agent.updates=100 eval.every=30",
    "oracle": "env=lava_key eval.episodes=2000",
    "random": "env=lava eval.episodes=2000",
} | dict.fromkeys(["ddqn", "up", "cp", "wm_cp", "dyna", "dyna_star", "noset", "cp_graph"], SETS)


def survive(agent, kills, chance):
    """Saving after every step makes a kill likely to fall inside a save."""
    command = f"agent={agent} {COMMANDS[agent]} log_every=1 root={agent}"
    assert cli(f"{command} study=whole")[0] == 0
    (whole,) = Path(agent, "whole").glob("*/seed0")
    longest = 2 * status(whole)["seconds"] / kills
    folder, landed, study = whole, [], 0
    while len(landed) < kills:
        study += status(folder)["state"] == "done"
        folder = Path(agent, f"killed{study}", whole.parent.name, "seed0")
        attempts = len(status(folder)["provenance"]) if folder.exists() else 0
        with background(
            f"{command} study=killed{study} checkpoint_every={chance.choice([0, 0, 0.3])}"
        ) as process:
            wait_until(lambda: len(status(folder)["provenance"]) > attempts)  # noqa: B023
            time.sleep(chance.uniform(0, longest))
            os.killpg(process.pid, number := chance.choice([signal.SIGTERM, signal.SIGKILL, signal.SIGKILL]))
            process.communicate(timeout=60)
        if status(folder)["state"] != "done":
            in_save = number == signal.SIGKILL and any(folder.glob(".attempts/*/desk/*.pt"))
            landed.append(number.name + " in a save" * in_save)
    assert cli(f"{command} study=killed{study}")[0] == 0
    for killed in Path(agent).glob("killed*/*/seed0"):
        assert numbers(killed) == numbers(whole), killed
    return landed


if __name__ == "__main__":
    agents = sys.argv[2:] or list(COMMANDS)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in agents:
            print(name, survive(name, -(-int(sys.argv[1]) // len(agents)), random.Random(name)), flush=True)
