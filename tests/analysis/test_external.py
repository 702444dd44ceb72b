"""Other tools' files. Each layout holds the same scores, and is tried in each way of saving it."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from fixtures import published

from worldsweep.analysis import Reading, ReportError, read

SCORES = {"größe": [-1.5, 2.25, 1003.5], "sac": [4.5, 5.0625, 0.5]}
EACH = [(name, seed, score) for name, scores in SCORES.items() for seed, score in enumerate(scores)]


def chart_columns(cell):
    return [
        cell(f"{name}-seed{seed} - eval/return{end}", score)
        for name, seed, score in EACH
        for end in ("", "__MIN", "__MAX")
    ]


LAYOUTS = {
    "long": {"a.csv": [["Method", "Run", "Return"], *EACH]},
    "long without seeds": {"a.csv": [["agent", "value"], *((name, score) for name, _, score in EACH)]},
    "long with episodes and steps": {
        "a.csv": [
            ["algorithm", "seed", "env", "step", "episode", "reward"],
            *(
                (name, seed, "x", step, n, score * step / 10 + n)
                for name, seed, score in EACH
                for step in (5, 10)
                for n in (-1, 1)
            ),
        ]
    },
    "wide": {"a.csv": [list(SCORES), *zip(*SCORES.values(), strict=True)]},
    "wide with an index": {"a.csv": [["", *SCORES], *zip(range(3), *SCORES.values(), strict=True)]},
    "folder": {
        f"{name}/{task}.csv": [
            ["step", "reward", "seed"],
            *(row for seed, score in enumerate(scores) for row in [(seed, 0.5, seed), (9, score, seed)]),
        ]
        for name, scores in SCORES.items()
        for task in ("walk", "run")
    },
    "plain": {f"{name}.txt": [[score] for score in scores] for name, scores in SCORES.items()},
    "chart": {
        "a.csv": [
            ["Step", *chart_columns(lambda name, _: name)],
            [1, *chart_columns(lambda name, _: 0.5 if "seed1" in name else "")],
            [2, *chart_columns(lambda _, score: score)],
        ]
    },
    "runs": {
        "a.csv": [
            ["Name", "State", "Notes", "agent", "seed", "eval/return", "train/loss"],
            *(
                (f"calm-sun-{n}", "finished", "-", name, seed, score, n + 0.5)
                for n, (name, seed, score) in enumerate(EACH)
            ),
            ("sad-fog-9", "crashed", "-", "sac", 3, "", ""),
        ]
    },
    "monitor": {
        f"{name}_{seed}/monitor.csv": [
            ['#{"t_start": 1.5, "env_id": "Pendulum-v1"}'],
            ["r", "l", "t"],
            [score - 1, 200, 0.5],
            [score + 1, 200, 1.5],
        ]
        for name, seed, score in EACH
    },
}


def text_of(rows, delimiter=",", comma=False, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    for row in rows:
        if str(row[0]).startswith("#"):
            text.write(row[0] + "\n")
        else:
            writer.writerow(
                str(cell).replace(".", ",") if comma and isinstance(cell, float) else cell for cell in row
            )
    return text.getvalue()


def shouted(rows):
    """The names of the columns, but not of the conditions."""
    return [
        [
            re.sub(r"\b(?!größe|sac|calm|sad|eval/)([A-Za-z]+)$", lambda word: word[0].upper(), cell)
            if isinstance(cell, str)
            else cell
            for cell in row
        ]
        for row in rows
    ]


SAVED = {
    "clean": lambda rows: text_of(rows).encode(),
    "semicolons and decimal commas": lambda rows: text_of(rows, ";", comma=True).encode(),
    "quoted decimal commas": lambda rows: text_of(rows, comma=True, quoting=csv.QUOTE_ALL).encode(),
    "tabs": lambda rows: text_of(rows, "\t").encode(),
    "byte-order mark": lambda rows: text_of(rows).encode("utf-8-sig"),
    "Excel's Unicode text": lambda rows: text_of(rows, "\t").encode("utf-16"),
    "Windows": lambda rows: text_of(rows).replace("\n", "\r\n").encode("cp1252"),
    "mixed line ends": lambda rows: text_of(rows).replace("\n", "\r\r\n", 2).encode(),
    "other case": lambda rows: text_of(shouted(rows)).encode(),
    "empty rows": lambda rows: (
        "\n" + text_of(rows).replace("\n", "\n" + "," * (len(rows[-1]) - 1) + "\n\n")
    ).encode(),
    "title": lambda rows: ("Results of Tuesday\n" + text_of(rows)).encode(),
    "title with a comma": lambda rows: ("Pendulum, second try\n\n" + text_of(rows)).encode(),
    "padded title": lambda rows: (
        "Results" + ";" * (len(rows[-1]) - 1) + "\n" + text_of(rows, ";", comma=True)
    ).encode(),
}


def write(files):
    for name, content in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ["in"]


def by_condition(results):
    return results.scores.groupby("condition")["score"].agg(list).to_dict()


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_however_it_is_saved(layout, saved):
    results = read(write({name: SAVED[saved](rows) for name, rows in LAYOUTS[layout].items()}))
    assert results.scores["task"].nunique() == (2 if layout == "folder" else 1)
    for _, scores in results.scores.groupby("task"):
        assert scores.groupby("condition")["score"].agg(list).to_dict() == SCORES
    assert results.left_out == (["sad-fog-9 is crashed"] if layout == "runs" else [])


@pytest.mark.parametrize("cell", ["oops", "NaN", "inf", "-Infinity", "1e999"])
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "episodes" not in name and name != "monitor"])
def test_a_score_that_is_no_number_is_named_with_its_file_and_row(layout, cell):
    texts = {name: "\n" + text_of(rows).replace("5.0625", cell) for name, rows in LAYOUTS[layout].items()}
    name, text = min((name, text) for name, text in texts.items() if cell in text)
    row = text[: text.index(cell)].count("\n") + 1
    with pytest.raises(ReportError, match=f"{name}, row {row}: .*'{cell}'"):
        read(write(texts))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,seed,score\na,0,1\na,1,2\na,0,3\n", r"row 4: a second final score for seed 0 of 'a'.*row 2"),
        ("method,seed,step,score\na,0,1,1\na,0,2,2\na,0,2,3\n", "row 4: a second final score"),
        ("method,seed,score\na,0,\n", "row 2: the score is empty"),
        ("method,seed,score\na,0,oops\na,1,2\n", "row 2: the score 'oops'"),
        ("oops\n1\n2\nbad\n", "row 4: the score 'bad'"),
        ("NaN\n1\n2\n", "row 1: the score 'NaN'"),
        ("method,seed,score\na,0,1,5\n", "row 2: it has more cells"),
        ("method,score\nPPO,1\nppo,2\n", "row 3: .*only in case"),
        ("method;score\na;1.5\na;2,5\n", "row 3: '2,5' has a decimal comma"),
        ("method\tscore\na\t1,234\na\t2,500\n", "--decimal"),
        ("seed,a,b\n0,1,2\n1,3,4\nmean,2,3\n", "row 4: 'mean' is a summary"),
        ("method,score\na,1\na,2\nTotal,3\n", "row 4: 'Total' is a summary"),
        ("trick,seed,score\na,0,1\nb,1,2\n", "--condition-column"),
        ("method,top1,top5\na,1,2\n", "--metric"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("method,score\n", "holds no scores"),
        ("", "holds no scores"),
        (b"PK\x03\x04\0\0\x81\x8d", "not a text table"),
        (
            '"Step","agent: ppo - r","agent: ppo - r__MIN","agent: ppo - r__MAX"\n"1","2","1","3"\n',
            "grouped export",
        ),
        (
            "Name,State,agent,lr,return\n" + "".join(f"r{n},finished,a,{n % 2},{n}\n" for n in range(4)),
            "differ in lr",
        ),
        (
            ",".join(f"c{n}" for n in range(201)) + "\n" + "1," * 200 + "1\n",
            "201 conditions are past the limit",
        ),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(ReportError, match=message):
        read(write({"a.csv": text}))


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ('method,score\na,"1,234.5"\na,−2\na,50%\n', Reading(), {"a": [1234.5, -2, 0.5]}),
        ("method\tscore\na\t1,234\n", Reading(decimal=","), {"a": [1.234]}),
        ("a,b\n1.5,2\n3,\n", Reading(), {"a": [1.5, 3], "b": [2]}),
        ("a,b,Notes\n1,2,fine\n", Reading(), {"a": [1], "b": [2]}),
        ("seed,0.1,0.01\n0,1,2\n", Reading(), {"0.1": [1], "0.01": [2]}),
        ("method,score\nNone,1\nNA,2\nmethod,score\nNone,3\n", Reading(), {"None": [1, 3], "NA": [2]}),
        (
            "lr,rep,acc\n1,0,5\n2,0,6\n",
            Reading("acc", condition_columns=("LR",), seed_column="rep"),
            {"lr=1": [5], "lr=2": [6]},
        ),
    ],
)
def test_less_usual_tables(text, reading, expected):
    assert by_condition(read(write({"a.csv": text}), reading)) == expected


@pytest.mark.parametrize(
    ("step", "expected", "left_out"),
    [
        (None, {"a": [10] * 3, "b": [10]}, 1),
        ("last", {"a": [20, 20, 20, 5], "b": [10]}, 0),
        (5, {"a": [5] * 4, "b": [5]}, 0),
    ],
)
def test_runs_are_scored_at_a_step_that_all_reached(step, expected, left_out):
    ends = [("a", 0, 20), ("a", 1, 20), ("a", 2, 20), ("a", 3, 5), ("b", 0, 10)]
    rows = [(name, seed, at, at) for name, seed, end in ends for at in range(5, end + 1, 5)]
    results = read(
        write({"a.csv": text_of([["method", "seed", "step", "score"], *rows])}), Reading(step=step)
    )
    assert by_condition(results) == expected
    assert len(results.left_out) == left_out
    assert ("different budgets" in results.notes[0]) == (step == "last")


def test_stable_baselines_evaluations_in_the_zoos_layout():
    for name, seed, score in EACH:
        write({f"{name}/Pendulum-v1_{seed}/0.monitor.csv": "r,l,t\n9,9,9\n"})
        np.savez(
            f"in/{name}/Pendulum-v1_{seed}/evaluations.npz",
            timesteps=[5, 10],
            results=[[0, 0], [score - 1, score + 1]],
        )
    results = read(["in"])
    assert by_condition(results) == SCORES
    assert set(results.scores["task"]) == {"Pendulum-v1"}
    np.savez("pickled.npz", timesteps=[1], results=np.array([print], dtype=object))
    with pytest.raises(ReportError, match="not a whole evaluations"):
        read(["pickled.npz"])


def test_a_file_past_the_limit_is_refused_unread():
    with Path("big.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(ReportError, match="limit of 50 MB"):
        read(["big.csv"])


def test_the_published_curves():
    results = read([published("tdmpc2")], Reading(step="last"))
    assert results.scores.groupby(["condition", "task"]).size().tolist() == [3] * 24
    assert (
        results.scores.query("condition == 'tdmpc' and task == 'pendulum-swingup' and seed == '3'")[
            "score"
        ].item()
        == 836.7
    )
