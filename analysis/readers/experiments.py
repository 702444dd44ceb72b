"""What an experiment declared before it ran. A sweep leaves this in the study, and a report follows it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from worldsweep.analysis.options import ALL, Contrast
from worldsweep.analysis.results import Chart, Results
from worldsweep.store.format import Stored, read_stored

FILE = "experiment.json"


class Declared(BaseModel, frozen=True):
    """`a` and `b` are conditions' names, each with `/way` after it if it acts as in the task `task/way`."""

    task: str
    a: str
    b: str


class Design(BaseModel, frozen=True):
    baseline: str | None = None
    metric: str | None = None
    primary: list[Declared] = []
    figures: list[Chart] = []
    paired: bool = False


class Member(NamedTuple):
    name: str
    variant: str  # the overrides that may tell it from others of that name


class Record(Stored, frozen=True):
    design: Design = Design()
    conditions: dict[str, Member] = Field(default={})  # by folder, in the order that they were declared
    evaluations: dict[str, str] = Field(default={})  # names, by folder

    @classmethod
    def read(cls, study: Path) -> "Record | None":
        return read_stored(cls, study / FILE, "the experiment's command")

    def applied(self, results: Results) -> Results:
        """With its names, order, baseline, primary comparisons and figures."""
        present = set(results.scores["condition"])
        members = {
            folder: member
            for folder, member in self.conditions.items()
            if results.origin(folder).condition in present
        }
        by_condition: dict[str, list[Member]] = {}
        for folder, member in members.items():
            by_condition.setdefault(results.origin(folder).condition, []).append(member)
        order, labels = {name: n for n, name in enumerate(by_condition)}, _labels(by_condition)
        scores = results.scores.sort_values("condition", key=lambda names: names.map(order), kind="stable")
        scores = scores.assign(task=scores["task"].map(self._task_name))
        missing = [each._replace(task=self._task_name(each.task)) for each in results.missing]
        measures = results.measures.assign(task=results.measures["task"].map(self._task_name))
        results = replace(
            results,
            scores=scores,
            missing=missing,
            measures=measures,
            labels=results.labels | labels,
            charts=[
                chart.model_copy(update={"task": task})
                for chart in self.design.figures
                for task in _tasks_of(chart, results)
            ],
            paired=self.design.paired,
        )

        held, contrasts, notes = set(zip(scores["task"], scores["condition"], strict=True)), [], []
        held |= {(ALL, name) for name in present}
        for declared in self.design.primary:
            meant = dict.fromkeys(map(results.located, _contrasts(declared, members)))
            found = [each for each in meant if len(held.intersection(each.samples())) == 2]
            contrasts += found
            if not found:
                notes.append(
                    f"The experiment declares {declared.a} against {declared.b} on {declared.task}, "
                    "but has no scores for that."
                )
        baselines = [
            condition
            for condition, own in by_condition.items()
            if any(member.name == self.design.baseline for member in own)
        ]
        baseline = baselines[0] if len(baselines) == 1 else None
        return replace(results, baseline=baseline, primary=tuple(contrasts), notes=results.notes + notes)

    def _task_name(self, task: str) -> str:
        plain, _, folder = task.rpartition("/")
        return f"{plain}/{self.evaluations[folder]}" if folder in self.evaluations else task


def _labels(members: dict[str, list[Member]]) -> dict[str, str]:
    """A condition has a member for each of its tasks, and takes their name if they agree on it."""
    named = {condition: own for condition, own in members.items() if len({each.name for each in own}) == 1}
    counts, labels = Counter(own[0].name for own in named.values()), {}
    for condition, own in named.items():
        name, words = own[0].name, own[0].variant.split(" ")
        variant = " ".join(word for word in words if all(word in each.variant.split(" ") for each in own))
        labels[condition] = f"{name} ({variant})" if counts[name] > 1 and variant else name
    return {condition: label for condition, label in labels.items() if [*labels.values()].count(label) == 1}


def _tasks_of(chart: Chart, results: Results) -> list[str]:
    """`train` is that task of every environment."""
    tasks = results.scores["task"].unique()
    meant = {chart.task, *(origin.task(chart.task) for origin in results.origins.values())}
    return [task for task in tasks if task in meant] or [chart.task]


def _contrasts(declared: Declared, members: dict[str, Member]) -> list[Contrast]:
    """A name that stands for several conditions is compared variant by variant."""
    (a, _, way_a), (b, _, way_b) = declared.a.partition("/"), declared.b.partition("/")
    firsts, seconds = ([folder for folder in members if members[folder].name == name] for name in (a, b))
    return [
        Contrast(declared.task, first, second, way_a, way_b)
        for first in firsts
        for second in seconds
        if len(firsts) == len(seconds) == 1 or members[first].variant == members[second].variant
    ]
