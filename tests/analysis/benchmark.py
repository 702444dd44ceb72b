"""The CPU time and memory of `worldsweep report` on made-up studies."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fixtures import write_run

SUFFIXED = ["train/noplan", "train/softmax", "ood_0.35/noplan", "ood_0.35/softmax", "ood_0.35/best_first"]
PLAIN = ["train", "ood_0.25", "ood_0.35", "ood_0.45", "ood_0.55"]


def write_study(folder, conditions, tasks):
    """20 seeds; on each task, 10 validations of 20 episodes and a test of 200."""
    random = np.random.default_rng(0)
    rounds = [(step, "validation", 20) for step in range(20, 201, 20)] + [(200, "test", 200)]
    rows = [
        (step, step, split, task, n) for step, split, count in rounds for task in tasks for n in range(count)
    ]
    episodes = pd.DataFrame(rows, columns=["step", "update", "split", "task", "episode"])
    for condition in range(conditions):
        for seed in range(20):
            run = write_run(folder, f"variant{condition}", seed, 0, eval={"episodes": 200})
            skill = (0.3 + 0.6 * condition / conditions + random.normal(0, 0.08)) * episodes["step"] / 200
            success = (random.random(len(episodes)) < skill).astype(int)
            episodes.assign(**{"return": success, "success": success, "length": 9}).to_csv(
                run / "episodes.csv", index=False
            )


def write_suite(folder):
    """5 methods on 104 tasks, with 3 seeds."""
    random = np.random.default_rng(0)
    for method, task, seed in product(range(5), range(104), range(3)):
        env, score = {"name": "dmc", "task": f"task{task}"}, random.normal(30 * method, 100)
        write_run(folder, f"variant{method}", seed, score, name=f"variant{method}-{task}", env=env)


def main():
    studies = {
        f"{20 * conditions} runs, {len(tasks)} tasks": partial(
            write_study, conditions=conditions, tasks=tasks
        )
        for conditions, tasks in product([7, 70], [PLAIN[:1], PLAIN + SUFFIXED])
    }
    for name, write in (studies | {"a suite": write_suite}).items():
        with tempfile.TemporaryDirectory() as folder:
            write(folder)
            process = subprocess.Popen(
                [Path(sys.executable).with_name("worldsweep"), "report", folder], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            seconds = round(usage.ru_utime + usage.ru_stime, 1)
            print(json.dumps({"study": name, "seconds": seconds, "MB": usage.ru_maxrss >> 10}), flush=True)


if __name__ == "__main__":
    main()
