"""`worldsweep decide` and shell completion, through the command line."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from helpers import EXAMPLES, TOYS, cli

DECIDE = "decide agent=scripted steps=0 eval.episodes=1 eval.validation_episodes=1 --metric return --batch 3"


@pytest.mark.long
def test_conditions_are_dropped_once_decided_and_the_rules_stay_fixed():
    """The return grows with the horizon. Two of the conditions differ in nothing that matters."""
    conditions = "hydra.sweeper.conditions=['','+agent.seconds=0.5','env.horizon=2 env.shortest=2']"
    code, output = cli(f"{DECIDE} --budget 9 --alpha 0.1 seed=7", conditions, *TOYS)
    assert code == 0, output
    runs = Counter(folder.parent.name for folder in Path("results/default").glob("*/seed*"))
    assert {"horizon" in name: count for name, count in runs.items()} == {True: 6, False: 9}
    assert {folder.name for folder in Path("results/default").glob("*/seed*")} == {
        f"seed{n}" for n in range(7, 16)
    }
    rows = pd.read_csv("results/default/report/comparisons.csv").query("decides")
    assert sorted(rows["verdict"] == "undecided") == [False, False, True]
    code, output = cli(f"{DECIDE} --budget 12 --alpha 0.1 seed=7", conditions, *TOYS)
    assert code == 1
    assert "was begun with --batch 3 --budget 9" in output


@pytest.mark.long
def test_it_ends_with_a_report_though_seeds_keep_failing():
    failing = "env._target_=toys.Brittle env.horizon=13"
    command = f"{DECIDE} --budget 6 --alpha 0.1".replace("steps=0", "steps=5")
    for _ in range(2):
        code, output = cli(command, f"hydra.sweeper.conditions=['','{failing}']", *TOYS)
        assert (code, "seed4 failed at step" in output) == (0, True), output
        row = pd.read_csv("results/default/report/comparisons.csv").query("decides").iloc[0]
        assert (row.verdict, row.missing_a + row.missing_b) == ("undecided", 3)


SUITE = """# @package _global_
suite:
  tasks:
    brief: {overrides: env.horizon=3 env.shortest=2}
    long: {overrides: env.horizon=12}
    unused: {overrides: env.horizon=13}
"""


@pytest.mark.long
def test_a_suite_is_decided_across_its_tasks_and_a_margin_ends_it_early():
    """The two conditions differ in nothing that matters."""
    Path("conf/suite").mkdir(parents=True)
    Path("conf/suite/mine.yaml").write_text(SUITE)
    shutil.copytree(TOYS[-1], "conf", dirs_exist_ok=True)
    command = f"{DECIDE} --budget 9 --alpha 0.45 --task brief,long --config-dir conf"
    command += " suite=mine +agent.seconds=0.5,0.6"
    code, output = cli(f"{command} --paired --margin 100")
    assert code == 0, output
    (row,) = pd.read_csv("results/default/report/comparisons.csv").query("primary").itertuples()
    assert (row.task, row.tasks, row.paired, row.verdict) == ("all", 2, True, "typically equivalent")
    assert len([*Path("results/default").glob("*/seed*")]) == 12


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--budget 10 env.horizon=12,13", "no whole number of batches"),
        ("--budget 3 env.horizon=12,13", "can never be decided"),
        ("--budget 9 --task trian env.horizon=12,13", "Did you mean 'train'?"),
        ("seed=range(3)", "decide chooses the seeds"),
    ],
)
def test_rules_that_cannot_work_are_refused_before_any_run(words, message):
    code, output = cli(f"{DECIDE} {words}", *TOYS)
    assert (code, message in output, Path("results").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("worldsweep de", ["decide", "device="]),
        ("worldsweep report x --base", ["--baseline "]),
        ("worldsweep decide agent=cp,up planner.b", ["planner.budget="]),
        (f"worldsweep -m --config-dir {EXAMPLES} augment=none,c", ["none,cutout "]),
    ],
)
def test_bash_completes_commands_options_groups_and_keys(line, expected):
    script = (
        'eval "$(worldsweep completion)"; _python_argcomplete worldsweep; printf "%s\\n" "${COMPREPLY[@]}"'
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"COMP_LINE": line, "COMP_POINT": str(len(line)), "PATH": path}
    done = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines() == expected
