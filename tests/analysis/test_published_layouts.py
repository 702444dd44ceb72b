"""Layouts in which other tools and papers publish their results."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from worldsweep.analysis import Reading, ReportError, read


def write(files):
    for name, text in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text(text)


def scores(path="in", **reading):
    table = read([path], Reading(**reading)).scores
    return {key: sorted(group) for key, group in table.groupby(["condition", "task"])["score"]}


def monitor(start, *episodes):
    return f'#{{"t_start": {start}}}\nr,l,t\n' + "".join(f"{score},5,{time}\n" for score, time in episodes)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_resumed_monitors_latest_episodes_are_those_after_the_restart(in_one_file):
    early, late = [(1, 10 * n) for n in range(1, 151)], [(9, n) for n in range(1, 101)]
    if in_one_file:
        write({"ppo_1/monitor.csv": monitor(1e9, *early, *late)})
    else:
        write(
            {"ppo_1/0.monitor.csv": monitor(1e9 + 5000, *late), "ppo_1/1.monitor.csv": monitor(1e9, *early)}
        )
    assert [*scores().values()] == [[9]]


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ([100, 20, 10], {"a": [100] * 3, "b": [100]}),
        ([20, 20, 20], {"a": [20] * 3, "b": [20] * 3}),
        ([20, 20, 40], {"a": [20] * 3, "b": [20] * 3}),
        ([100, 100, 200], {"a": [100] * 3, "b": [100] * 3}),
    ],
)
def test_crashed_seeds_pull_no_method_back_but_a_smaller_budget_does(ends, expected):
    runs = [("a", seed, 100) for seed in range(3)] + [("b", *each) for each in enumerate(ends)]
    rows = [f"{name},{seed},{step},{step}" for name, seed, end in runs for step in range(10, end + 1, 10)]
    write({"all.csv": "\n".join(["method,seed,step,return", *rows])})
    assert {name: found for (name, _), found in scores().items()} == expected


@pytest.mark.parametrize(
    ("pattern", "methods"),
    [
        ("{method}/{env}/seed{seed}/progress.csv", ["ppo"]),
        ("{method}/{env}/seed{seed}/progress.csv", ["ppo", "sac"]),
        ("{env}/{method}/run_{seed}/log.csv", ["ppo", "sac"]),
        ("{method}/{env}_seed{seed}.csv", ["ppo"]),
    ],
)
def test_environments_are_tasks_each_at_its_own_budget(pattern, methods):
    budgets = {"Ant-v5": 30, "Hopper-v5": 10}
    for method in methods:
        for env, end in budgets.items():
            text = "step,return\n" + "".join(f"{step},{step}\n" for step in range(10, end + 1, 10))
            write({pattern.format(method=method, env=env, seed=seed): text for seed in (1, 2)})
    assert scores() == {(method, env): [end] * 2 for method in methods for env, end in budgets.items()}


def test_versions_of_a_method_are_not_taken_for_environments():
    write({"PPO-v1.csv": "1\n2\n", "PPO-v2.csv": "3\n4\n"})
    assert scores() == {("PPO-v1", "default"): [1, 2], ("PPO-v2", "default"): [3, 4]}


RLLIB = "episode_reward_mean,done,timesteps_total\nnan,False,1\n2,False,2\n{},True,3\n"
CHART = '"a-seed1 - return__MIN","a-seed1 - return","Step"\n1,1,100\n7,7,200\n'
LONG = "method,seed,metric,value\na,1,return,7\na,1,success,0.5\na,2,return,8\na,2,success,1\n"
COLUMNS = "eval/return/x1,eval/return/y2,step,wallclock\n1,2,1,0.1\n7,8,2,0.2\n"


@pytest.mark.parametrize(
    ("files", "reading", "expected"),
    [
        (
            {f"a/seed{n}/progress.csv": RLLIB.format(n) for n in (7, 8)},
            {"metric": "episode_reward_mean"},
            [7, 8],
        ),
        ({f"a_{n}.csv": f"Wall time,Step,Value\n1.5,1,0\n2.5,2,{n}\n" for n in (7, 8)}, {}, [7, 8]),
        (
            {f"run-a_{n}-tag-eval_return.csv": f"Wall time,Step,Value\n2.5,2,{n}\n" for n in (7, 8)},
            {},
            [7, 8],
        ),
        ({"chart.csv": CHART}, {"step": 200}, [7]),
        ({"long.csv": LONG}, {"metric": "return"}, [7, 8]),
        ({"long.csv": LONG.replace("2,return", "2,Return")}, {"metric": "return"}, [7, 8]),
        ({"a.csv": COLUMNS}, {"metric": "eval/return"}, [7, 8]),
        ({"first.csv": ",a\n0,5.5\n1,6.5\n", "second.csv": ",a\n0,7.5\n1,8.5\n"}, {}, [5.5, 6.5, 7.5, 8.5]),
    ],
)
def test_other_tools_tables(files, reading, expected):
    write(files)
    assert scores(**reading) == {("a", "default"): expected}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", LONG, "--metric. Valid choices: return, success"),
        ("a.csv", COLUMNS, "runs of one condition, say so with --metric eval/return"),
        ("a.csv", ",td3,sac\nHop,3200.5 ± 60,12 ± 1\n", "row 2: these are means"),
        ("a.txt", "1e+02 2e+02\n3e+02 4e+02\n", "only spaces between them"),
        ("a.csv", "step,return\n1,nan\n2,nan\n", "row 2: the score 'nan' is not a finite number"),
        ("a.json", '[{"method": ', "cannot be read as a table"),
        ("a.json", '[{"task": "walk", "score": 1}, {"score": 2}]', "the task is empty"),
        ("a.jsonl", '{"task": "walk", "score": 1}\n{"task": null, "score": 2}', "the task is empty"),
        ("a.json", '[{"score": 1}, {"score": NaN}]', "'NaN' is not a finite number"),
        pytest.param("a.json", "[" * 100_000, "cannot be read as a table", id="nested"),
        ("a.json.gz", "[]", "cannot be read as a table"),
        ("a.xlsx", "method,return", "cannot be read as a table"),
    ],
)
def test_what_is_ambiguous_or_holds_no_seeds_is_named(name, text, message):
    write({name: text})
    with pytest.raises(ReportError, match=message):
        scores()


def test_json_workbooks_and_events_give_the_same_scores():
    from torch.utils.tensorboard import SummaryWriter

    runs = [
        {"method": name, "seed": seed, "xs": [1, 2], "ys": [0, base + seed]}
        for name, base in (("a", 0.5), ("b", 7.25))
        for seed in (1, 2)
    ]
    Path("scores.json.gz").write_bytes(gzip.compress(json.dumps(runs).encode()))
    table = pd.DataFrame(runs).explode(["xs", "ys"]).set_axis(["Method", "Seed", "Step", "Return"], axis=1)
    table.to_json("scores.jsonl", orient="records", lines=True)
    with pd.ExcelWriter("scores.xlsx") as book:
        table.to_excel(book, index=False, startrow=2)
        book.sheets["Sheet1"]["A1"] = "My results"
    for run in runs:
        for part, (step, score) in enumerate(zip(run["xs"], run["ys"], strict=True)):  # as if it was resumed
            with SummaryWriter(f"events/{run['method']}_{run['seed']}", filename_suffix=str(part)) as writer:
                writer.add_scalar("eval/return", score, step)
                writer.add_scalar("loss", 1 / step, step)
                writer.add_histogram("weights", np.arange(4), step)
    expected = {("a", "default"): [1.5, 2.5], ("b", "default"): [8.25, 9.25]}
    for name in ("scores.json.gz", "scores.jsonl", "scores.xlsx"):
        assert scores(name) == expected
    assert scores("events", metric="eval/return") == expected
    with pytest.raises(ReportError, match="Valid choices: eval/return, loss"):
        scores("events")
