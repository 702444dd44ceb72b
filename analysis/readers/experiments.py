"""What an experiment declared before it ran. A sweep leaves this in the study, and a report follows it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from worldsweep.analysis.options import Contrast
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
        members = {folder: member for folder, member in self.conditions.items() if folder in present}
        counts, order = (
            Counter(name for name, _ in members.values()),
            {name: n for n, name in enumerate(members)},
        )
        labels = {
            folder: name if counts[name] == 1 else f"{name} ({variant})" if variant else name
            for folder, (name, variant) in members.items()
        }
        labels = {
            folder: label for folder, label in labels.items() if list(labels.values()).count(label) == 1
        }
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
            charts=self.design.figures,
        )

        held, contrasts, notes = set(zip(scores["task"], scores["condition"], strict=True)), [], []
        for declared in self.design.primary:
            found = [each for each in _contrasts(declared, members) if set(each.samples()) <= held]
            contrasts += found
            if not found:
                notes.append(
                    f"The experiment declares {declared.a} against {declared.b} on {declared.task}, "
                    "but has no scores for that."
                )
        baselines = [folder for folder, member in members.items() if member.name == self.design.baseline]
        baseline = baselines[0] if len(baselines) == 1 else None
        return replace(results, baseline=baseline, primary=tuple(contrasts), notes=results.notes + notes)

    def _task_name(self, task: str) -> str:
        plain, _, folder = task.rpartition("/")
        return f"{plain}/{self.evaluations[folder]}" if folder in self.evaluations else task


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
