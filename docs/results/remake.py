"""Makes docs/results.md, its figures, and each whole report in build/results, from the CSV files here.

With `--from ROOT` it first takes those files from the studies under ROOT.
"""

import argparse
import shutil
from pathlib import Path

import jinja2
import pandas as pd
import yaml
from scipy import stats

from worldsweep.analysis import Reading, Results, Testing, compare, read, summarise, write_report
from worldsweep.analysis.readers.experiments import Design, Member, Record
from worldsweep.analysis.reporting.findings import probability

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
EXPERIMENTS = {path.stem: path for path in sorted((PROJECT / "conf/experiment").glob("[lp]*.yaml"))}
BY_EPISODE = ("paper_planet", "paper_cp")  # which have one seed
FIGURES = {
    "pendulum_oracle": ["experiment_1"],
    "pendulum_augment": ["final_scores"],
    "lava_ood": ["ood_difficulty", "learning_curves"],
    "lava_search": ["experiment_1"],
    "lava_size": ["experiment_2"],
}


def export(root: Path) -> None:
    for name in (name for name in (*EXPERIMENTS, *BY_EPISODE) if (root / name).exists()):
        results = read([root / name], Reading(unit="episode" if name in BY_EPISODE else "seed"))
        for suffix, table in [("", results.scores), ("_curves", results.curves)]:
            if not suffix or (name in EXPERIMENTS and table["x"].nunique() > 1):
                table = table.assign(condition=table["condition"].map(results.label))
                table = table.drop(columns="step", errors="ignore").rename(columns={"x": results.x_label})
                table.to_csv(HERE / f"{name}{suffix}.csv", index=False, float_format="%.6g")


def scored(*names: str) -> list[str]:
    return [name for name in names if (HERE / f"{name}.csv").exists()]


def load(name: str) -> Results:
    metric = (
        "success" if "lava" in name or "cp" in name else "mirror gap" if "invariance" in name else "return"
    )
    results = Results(pd.read_csv(HERE / f"{name}.csv"), metric=metric)
    if (path := HERE / f"{name}_curves.csv").exists():
        curves = pd.read_csv(path)
        results.x_label = curves.columns[3]
        results.curves = curves.rename(columns={results.x_label: "x"})
    if name not in EXPERIMENTS:
        return results
    declared = yaml.safe_load(EXPERIMENTS[name].read_text())["hydra"]
    conditions = {condition: Member(condition, "") for condition in declared["sweeper"]["conditions"]}
    return Record(design=Design(**declared["launcher"]["report"]), conditions=conditions).applied(results)


class Experiment:
    """What the page's template may ask."""

    def __init__(self, name: str) -> None:
        self.results = results = load(name)
        self.summary = summarise(results.scores).set_index(["condition", "task"])
        pairs = compare(results.scores, Testing(primary=results.primary, tests=("welch",)))
        self.pairs = pairs[pairs["decides"].astype(bool)]
        self.decimals = {"return": 0, "success": 2}.get(results.metric, 3)

    def number(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z.{self.decimals}f}".replace("-", "−")

    def score(self, condition: str, task: str = "train") -> str:
        """The mean, and half its 95% interval."""
        row = self.summary.loc[condition, task]
        return f"{self.number(row['mean'])} ± {self.number(row['ci_high'] - row['mean'])}"

    def seeds(self, condition: str, task: str = "train") -> str:
        scores = self.results.scores.query("condition == @condition and task == @task")["score"]
        return ", ".join(map(self.number, scores))

    def claim(self, a: str, b: str, task: str = "train", is_a: str = "higher", within: float = 0) -> str:
        """Two cells: a − b, and the verdict on a being higher, lower, or the same to `within`."""
        (row,) = self.pairs.query(
            "task == @task and (a == @a and b == @b or a == @b and b == @a)"
        ).itertuples()
        sign = 1 if row.a == a else -1
        low, high = sorted([sign * row.ci_low, sign * row.ci_high])
        differs = row.primary and row.verdict in ("higher", "lower")
        if within:
            verdict = (
                "holds" if -within < low <= high < within else "does not hold" if differs else "undecided"
            )
        elif differs:
            verdict = "holds" if (sign * row.difference > 0) == (is_a == "higher") else "does not hold"
        else:
            verdict = "undecided"
        interval = f"[{self.number(low)}, {self.number(high)}]"
        test = f"p = {probability(row.p_verdict)}" if row.primary else "exploratory"
        return f"{self.number(sign * row.difference, '+')} {interval}, n = {row.n_a}, {test} | **{verdict}**"

    def against_random(self, task: str = "train") -> str:
        """Three cells, from episodes: the agent's score, random's, and their paired difference."""
        random, agent = sorted(
            self.results.scores["condition"].unique(), key=lambda name: "random" not in name
        )
        episodes = self.results.scores.set_index(["condition", "task", "episode"])["score"].sort_index()
        test = stats.ttest_rel(episodes.loc[agent, task], episodes.loc[random, "train"])
        low, high = test.confidence_interval()
        difference = f"{self.number((low + high) / 2, '+')} [{self.number(low)}, {self.number(high)}]"
        return (
            f"{self.score(agent, task)} | {self.score(random)} | {difference}, p = {probability(test.pvalue)}"
        )


def page() -> str:
    template = jinja2.Template(
        (HERE / "page.md.jinja").read_text(), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return template.render({name: Experiment(name) for name in scored(*EXPERIMENTS, *BY_EPISODE)}) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from", dest="root", type=Path)
    if root := parser.parse_args().root:
        export(root)
    for name in scored(*EXPERIMENTS):
        write_report(load(name), folder := PROJECT / "build/results" / name, title=name)
        for figure in FIGURES.get(name, []):
            shutil.copy(folder / f"figures/{figure}.png", HERE / f"{name}_{figure}.png")
    HERE.with_suffix(".md").write_text(page())
