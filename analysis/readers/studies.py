"""From stored runs to results: which runs count, and what a reader should know of them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from worldsweep.analysis.options import Axis, Reading
from worldsweep.analysis.readers import diagnostics
from worldsweep.analysis.readers.labels import Condition, group_runs
from worldsweep.analysis.readers.run_folders import EPISODE_METRICS, Evaluation, ScoredRun
from worldsweep.analysis.results import RUN, Origin, ReportError, Results, listing
from worldsweep.analysis.selection import Missing
from worldsweep.store.errors import Damaged

MEASURE = re.compile(r"(.+?)/(model/.+|cut_short)")
SCORES = [*RUN, "step", "episode", "score", "diverged"]
POINTS = [*RUN, "step", "update", "time", "score"]
AXES = {"steps": "environment steps", "updates": "updates", "time": "seconds"}
UNFINISHED = {
    "queued": "has not started",
    "running": "has not finished (last heard of at step {step})",
    "interrupted": "was interrupted at step {step}",
    "failed": "failed at step {step}: {error}",
}


def read_studies(folders: list[Path], reading: Reading) -> Results:
    results = Results(pd.DataFrame())
    conditions = group_runs([ScoredRun.read(folder) for folder in folders])
    several = len({each.environment for each in conditions}) > 1  # whose tasks share names and nothing else
    for condition in conditions:
        environment = condition.environment if several or condition.is_task else ""
        results.origins[condition.name] = Origin(condition.method, environment, condition.is_task)
        results.labels[condition.method] = condition.label
        condition.runs = _one_for_each_seed(condition, results)
    Scoring(conditions, reading, results).finish()
    results.references = _references(conditions, results)
    results.left_out += _missing_seeds(conditions)
    results.notes += diagnostics.differences(conditions, reading)
    results.notes += diagnostics.cut_episodes(results)
    if reading.unit == "seed" and reading.metric in (None, "return", "success"):
        results.notes += diagnostics.weak_searches(results)
    return results


def _one_for_each_seed(condition: Condition, results: Results) -> list[ScoredRun]:
    kept: dict[int, ScoredRun] = {}
    for run in sorted(condition.runs, key=lambda run: not run.finished):
        if (first := kept.setdefault(run.config["seed"], run)) is not run:
            results.notes.append(f"{run.path} is the same run as {first.path}, which alone counts.")
    return [kept[seed] for seed in sorted(kept)]


def _references(conditions: list[Condition], results: Results) -> dict[str, tuple[float, float]]:
    """They are returns. A pair between 0 and 1 serves for success too."""
    given: dict[str, set[tuple[float, float]]] = {}
    for each in conditions:
        if (suite := each.runs[0].suite) and (pair := suite.reference):
            rates = results.metric == "success" and 0 <= pair[0] < pair[1] <= 1
            if rates or results.metric == "return":
                given.setdefault(suite.task, set()).add((pair[0], pair[1]))
    if disputed := [task for task, pairs in given.items() if len(pairs) > 1]:
        results.notes.append(
            f"The runs' suites give {listing(disputed)} different reference scores, so none is used."
        )
    return {task: min(pairs) for task, pairs in given.items() if len(pairs) == 1}


def _missing_seeds(conditions: list[Condition]) -> Iterator[str]:
    seeds = {each.name: {run.config["seed"] for run in each.runs} for each in conditions}
    everywhere = set().union(*seeds.values())
    for name, own in seeds.items():
        if own != everywhere:
            yield f"{name} has no run for seed {listing(sorted(everywhere - own))}, which others have"


class Scoreless(NamedTuple):
    condition: Condition
    run: ScoredRun
    evaluation: str | None  # None is the run itself, and so all its evaluations too
    state: str


class Scoring:
    """Every run and evaluation ends up with a score, as diverged, or as missing."""

    def __init__(self, conditions: list[Condition], reading: Reading, results: Results) -> None:
        self.conditions, self.reading, self.results = conditions, reading, results
        self.scores: list[tuple[Any, ...]] = []  # rows of SCORES
        self.curves: list[tuple[Any, ...]] = []  # rows of POINTS
        self.measures: list[tuple[str, str, int, str, float]] = []
        self.metrics: dict[str, None] = {}
        self.tasks: dict[tuple[str, str], dict[str, str | None]] = {}  # each with its evaluation
        self.scoreless: list[Scoreless] = []
        of_test = reading.metric in (None, *EPISODE_METRICS) and not isinstance(reading.step, float | int)
        for condition in conditions:
            scored = [run for run in condition.runs if self._score(condition, run, None)]
            names = dict.fromkeys(each.path.name for run in scored if of_test for each in run.evaluations)
            for run in scored:
                own = {each.path.name: each for each in run.evaluations}
                for name in names:
                    if name in own:
                        self._score(condition, own[name], name)
                    else:
                        results.left_out.append(
                            f"{run.name} has no evaluation {name}, which other seeds have"
                        )
                        self.scoreless.append(Scoreless(condition, run, name, "queued"))

    def _score(self, condition: Condition, run: ScoredRun, evaluation: str | None) -> bool:
        state, error, results = run.status.state, run.status.error, self.results
        if state == "diverged" and not _before_divergence(run, self.reading):
            results.notes.append(f"{run.name} diverged, and ranks last: {error}.")
        elif not run.finished:
            cause = UNFINISHED[state]
            results.left_out.append(f"{run.name} {cause.format(step=run.status.step, error=error)}")
        else:
            try:
                if self._read(condition, run, evaluation):
                    return True
            except Damaged as damage:
                results.left_out.append(f"{run.name} is damaged: {damage}")
            state = "failed"
        self.scoreless.append(Scoreless(condition, run, evaluation, state))
        return False

    def _read(self, condition: Condition, run: ScoredRun, evaluation: str | None) -> bool:
        played, metric = run.episodes(self.reading)
        self.metrics[metric] = None
        origin, suffix = self.results.origins[condition.name], f"/{evaluation}" if evaluation else ""
        played = [each._replace(task=origin.task(each.task) + suffix) for each in played]
        if not (final := _final(played, self.reading)):
            self.results.left_out.append(f"{run.name} has no {metric} to be scored on")
            return False
        method, seed = condition.method, run.config["seed"]
        for each in final:
            scores = (
                zip(each.episodes, each.scores, strict=True)
                if self.reading.unit == "episode"
                else [(0, each.mean)]
            )
            self.scores += [(method, each.task, seed, each.step, *score, False) for score in scores]
        if not evaluation:
            # An agent that is not trained stays a level line.
            seconds = run.seconds() | {0: 0.0} if self.reading.x_axis == "time" else {}
            self.curves += [
                (method, each.task, seed, each.step, each.update, seconds.get(each.update), each.mean)
                for each in played
                if each.split == "validation"
            ]
        for owner in (("condition", condition.name), ("env", condition.environment)):
            self.tasks.setdefault(owner, {}).update({each.task: evaluation for each in final})
        for key, value in run.tested.items():
            if match := MEASURE.fullmatch(key):
                self.measures.append((method, origin.task(match[1]) + suffix, seed, match[2], value))
        return True

    def _tasks_of(self, condition: Condition, evaluation: str | None) -> list[str]:
        """Those on which it would have had a score, as its siblings show."""
        for owner in (("condition", condition.name), ("env", condition.environment)):
            known = self.tasks.get(owner, {})
            if tasks := [task for task, name in known.items() if evaluation in (None, name)]:
                return tasks
        return [self.results.origins[condition.name].task("train") + (f"/{evaluation}" if evaluation else "")]

    def finish(self) -> None:
        results = self.results
        for condition, run, evaluation, state in self.scoreless:
            tasks, seed = self._tasks_of(condition, evaluation), run.config["seed"]
            if state != "diverged":
                results.missing += [
                    Missing(condition.method, task, seed, state == "failed") for task in tasks
                ]
            elif self.reading.unit == "episode":
                raise ReportError(f"{run.name} diverged and so has no episodes: use --unit seed")
            else:
                self.scores += [
                    (condition.method, task, seed, run.status.step, 0, np.nan, True) for task in tasks
                ]
        if not self.scores:
            raise ReportError("no run has a score yet:\n  " + "\n  ".join(results.left_out[:20]))

        order = {method: number for number, method in enumerate(results.labels)}
        table = pd.DataFrame(self.scores, columns=SCORES).sort_values("seed", kind="stable")
        table = table if self.reading.unit == "episode" else table.drop(columns="episode")
        results.scores = table.sort_values("condition", key=lambda names: names.map(order), kind="stable")
        results.shared = [tuple(tasks) for (kind, _), tasks in self.tasks.items() if kind == "env"]
        results.metric = " or ".join(self.metrics) or "score"
        results.measures = pd.DataFrame(self.measures, columns=results.measures.columns)
        if self.curves:
            results.curves, results.x_label = _curves(pd.DataFrame(self.curves, columns=POINTS), self.reading)


def _curves(points: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, str]:
    """And the name of their x. With fixed data every step is taken before the first update."""
    steps = points.groupby(RUN)["step"].agg(["size", "nunique"])
    fixed_data = ((steps["size"] > 1) & (steps["nunique"] == 1)).any()
    axis: Axis = reading.x_axis or ("updates" if fixed_data else "steps")
    if isinstance(reading.step, float | int):
        points = points[points["step"] <= reading.step]
    points = points.assign(x=points[axis.removesuffix("s")]).dropna(subset="x")
    return points.drop_duplicates([*RUN, "x"], keep="last")[[*RUN, "x", "score"]], AXES[axis]


def _before_divergence(run: ScoredRun, reading: Reading) -> bool:
    return isinstance(reading.step, float | int) and reading.step < run.status.step


def _final(played: list[Evaluation], reading: Reading) -> list[Evaluation]:
    """On each task, the one that gives the score."""
    if not isinstance(reading.step, float | int):
        return [each for each in played if each.split == "test"]
    reached = [each for each in played if each.split == "validation" and each.step <= reading.step]
    last = max((each.update for each in reached), default=0)
    return [*{each.task: each for each in reached if each.update == last}.values()]
