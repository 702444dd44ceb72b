import json
import runpy
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import TESTS, cli, numbers, status
from scipy import stats

from worldsweep.analysis import Testing, compare, read

NAMED = sorted(path.stem for path in (TESTS.parent / "conf/experiment").glob("[lp]*.yaml"))
MINE = """# @package _global_
study: mine
hydra:
  mode: MULTIRUN
  sweeper:
    params: {agent: oracle, seed: range(3), recipe: smoke}
    conditions:
      short 2: planner.horizon=2
      short 3: planner.horizon=3
      long: planner.horizon=${by_recipe:12,12,8}
  launcher:
    reuse: [earlier]
    evaluations:
      wide 64: eval.planner.candidates=64
    report:
      baseline: long
      primary:
        - {task: train, a: short 2, b: long}
        - {task: train, a: long, b: long/wide 64}
      figures:
        - {task: train, across: horizon}
"""


def write(text=MINE):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(text)


@pytest.mark.long
def test_an_experiment_reuses_runs_evaluates_and_tells_the_report_what_is_primary():
    write()
    assert cli("-m study=earlier agent=oracle recipe=smoke planner.horizon=2 seed=0,1")[0] == 0
    assert cli("study=earlier agent=oracle recipe=smoke planner.horizon=3 eval.seed=1")[0] == 0
    code, output = cli("experiment=mine recipe=smoke --config-dir conf")
    assert code == 0
    assert "Copied 2 finished run(s)" in output  # and not the one scored on other episodes
    original, copy = (
        Path(f"results/{study}/oracle-pendulum-none-smoke-planner.horizon=2/seed1")
        for study in ("earlier", "mine")
    )
    assert numbers(original) == numbers(copy)
    assert status(original)["provenance"] == status(copy)["provenance"]
    assert status(original)["id"] != status(copy)["id"]

    assert cli("report results/mine")[0] == 0
    report = Path("results/mine/report")
    assert pd.read_csv(report / "summary.csv")["label"].unique().tolist() == ["short 2", "short 3", "long"]
    scores, table = pd.read_csv(report / "scores.csv"), pd.read_csv(report / "comparisons.csv")
    primary = table[table["primary"] & (table["test"] == "welch")]
    assert len(primary) == 2 < (table["test"] == "welch").sum()
    long = scores[scores["condition"].str.endswith("horizon=8")].groupby("task")["score"].apply(list)
    assert primary["p"].iloc[1] == pytest.approx(
        stats.ttest_ind(long["train"], long["train/wide 64"], equal_var=False).pvalue
    )
    assert primary["p_adjusted"].min() == pytest.approx(min(1, 2 * primary["p"].min()))
    assert (report / "figures/experiment_1.png").exists()

    # Another variant in the same study is compared with its own kind.
    more = "experiment=mine recipe=smoke planner.elites=2 seed=0,1 --config-dir conf"
    assert cli("", "hydra.sweeper.only=[short 2,long]", *more.split())[0] == 0
    results = read(["results/mine"])
    pairs = compare(results.scores, Testing(primary=results.primary)).query("primary and decides")
    assert len(pairs) == 4
    assert all(("elites" in row.a) == ("elites" in row.b) for row in pairs.itertuples())
    assert "long (recipe=smoke planner.elites=2)" in results.labels.values()


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        (MINE.replace("b: long}", "b: lang}"), "", "no condition 'lang'. Did you mean 'long'?"),
        (MINE.replace("primary:", "primery:"), "", "Did you mean 'primary'?"),
        (MINE.replace("eval.planner.candidates", "planner.candidates"), "", "belongs to training"),
        (MINE, "hydra.sweeper.only=[lang]", "no condition 'lang'"),
        (MINE, "recipe=smoke,tuned", "one recipe at a time"),
    ],
    ids=range(5),
)
def test_a_faulty_experiment_is_refused_before_anything_runs(text, more, message):
    write(text)
    code, output = cli(f"experiment=mine {more} --config-dir conf")
    assert (code, Path("results").exists()) == (1, False)
    assert message in output


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.long
def test_the_papers_experiments_run_and_have_what_they_declare(name):
    small = "fast=false eval.episodes=1 eval.validation_episodes=1 eval.every=0 cluster.workers=1"
    if name.startswith("lava"):
        size = {"lava_size": "eval.env.size=3", "lava_bottleneck": "env.size=4 eval.env.size=3"}.get(
            name, "env.size=3"
        )
        small += f" {size} steps=288 eval.tasks=[ood_0.35{',train' * (name == 'lava_ood')}]"
        small += " eval.controls=false agent.value.batch_size=2" * (name != "lava_ood")
    else:
        small += " agent.action_repeat=10"
    code, output = cli(f"experiment={name} recipe=smoke seed=0 {small}")
    assert code == 0, output
    declared = yaml.safe_load((TESTS.parent / f"conf/experiment/{name}.yaml").read_text())["hydra"]
    results = read([f"results/{name}"])
    assert list(map(results.label, results.scores["condition"].unique())) == list(
        declared["sweeper"]["conditions"]
    )
    assert len(results.primary) == len(declared["launcher"]["report"]["primary"])


@pytest.mark.long
def test_bench_prints_and_writes_its_figures_and_overwrites_nothing():
    command = "bench agent=ddqn recipe=smoke env.size=4 --seconds 0 --out b.json --seeds 2 eval.episodes=1"
    code, output = cli(command)
    found = json.loads(Path("b.json").read_text())
    assert code == 0
    assert found["machine"]["cpu"] in output
    assert [row["fast"] for row in found["agents"]] == [True, False]
    for row in found["agents"]:  # 26 updates in 768 steps, and acting takes time too
        assert 0 < row["steps_per_second"] < 768 / (26 * row["update_ms"] / 1000)
    assert [(row["settings"], row["rows"]) for row in found["environments"]] == [
        ("env.size=4", 1),
        ("env.size=4", 1024),
    ]
    assert [row["seeds"] for row in found["sweeps"]] == [2, 2]
    assert cli(command) == (1, "error: b.json exists. Choose another file with --out\n")


def test_the_page_of_results_is_what_the_committed_scores_give():
    page = runpy.run_path(str(TESTS.parent / "docs/results/remake.py"))["page"]()
    assert page == (TESTS.parent / "docs/results.md").read_text()
