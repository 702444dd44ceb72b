"""Telling the conditions of stored runs apart, and naming them by what differs."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from worldsweep.analysis.readers.run_folders import ScoredRun, environment_of, task_key
from worldsweep.analysis.results import natural
from worldsweep.store.conditions import differing, same

GROUPS = ("agent.name", "env.name", "augment.name", "recipe")
SET_BY_SUITES = re.compile(r"(suite|env)\..+|steps|agent\.action_repeat")


@dataclass
class Condition:
    """The runs with the same settings, which are all in one environment."""

    name: str
    settings: dict[str, Any]
    runs: list[ScoredRun] = field(default_factory=list)
    method: str = ""  # the report's condition, which all that differ only in their task share
    label: str = ""

    @property
    def environment(self) -> str:
        return environment_of(self.runs[0].config)

    @property
    def is_task(self) -> bool:
        return task_key(self.runs[0].config) is not None


def group_runs(runs: list[ScoredRun]) -> list[Condition]:
    """By their settings, so that runs which differ are never pooled, whatever their folders are called."""
    conditions: list[Condition] = []
    named: dict[str, list[Condition]] = {}
    by_environment: dict[str, list[Condition]] = {}
    for run in sorted(runs, key=lambda run: natural(run.name)):
        folder, settings = run.path.parent.name, run.settings()
        namesakes = named.setdefault(folder, [])
        neighbours = by_environment.setdefault(environment_of(run.config), [])
        match = next((known for known in namesakes if not differing(known.settings, settings)), None)
        match = match or next((known for known in neighbours if same(known.settings, settings)), None)
        if match is None:
            match = Condition(f"{folder} ({len(namesakes) + 1})" if namesakes else folder, settings)
            for among in (conditions, namesakes, neighbours):
                among.append(match)
        match.settings = settings | match.settings
        match.runs.append(run)
    return _with_methods([version for condition in conditions for version in _versions(condition)])


def _with_methods(conditions: list[Condition]) -> list[Condition]:
    """A method on one task keeps its folder's name. Once any has two tasks, each is called by its label."""
    chosen = _chosen(conditions)
    methods = _alike(conditions, lambda each: _of_task(each) - chosen[each.name])
    labels = _labels([first for first, _ in methods])
    if len(methods) == 1 and conditions[0].is_task and (agent := conditions[0].settings.get("agent.name")):
        labels = {conditions[0].name: f"agent={agent}"}
    for first, members in methods:
        for each in members:
            each.label = labels[first.name]
            each.method = each.label if len(methods) < len(conditions) else each.name
    return conditions


def _of_task(condition: Condition) -> set[str]:
    """The settings that its task may have chosen."""
    if condition.runs[0].suite:
        return set(filter(SET_BY_SUITES.fullmatch, condition.settings))
    return {".".join(task_key(condition.runs[0].config) or ())}


def _chosen(conditions: list[Condition]) -> dict[str, set[str]]:
    """For each, the settings in which one agent differs from itself on a task. No suite chose those."""
    chosen: dict[str, set[str]] = {}
    for _, family in _alike(conditions, _of_task):
        firsts, keys = dict[str, dict[str, Any]](), set[str]()
        for each in family:
            first = firsts.setdefault(each.environment, each.settings)
            keys.update(differing(first, each.settings), first.keys() ^ each.settings.keys())
        chosen |= {each.name: keys for each in family}
    return chosen


def _alike(
    conditions: list[Condition], ignored: Callable[[Condition], set[str]]
) -> list[tuple[Condition, list[Condition]]]:
    """Those that differ only in what is `ignored`, after the first of them with only the other settings."""
    groups: list[tuple[Condition, list[Condition]]] = []
    for each in conditions:
        keys = ignored(each)
        settings = {key: value for key, value in each.settings.items() if key not in keys}
        group = next((known for known in groups if same(known[0].settings, settings)), None)
        if group is None:
            groups.append(group := (replace(each, settings=settings), []))
        group[1].append(each)
    return groups


def _versions(condition: Condition) -> list[Condition]:
    """Runs with the same settings can still differ: in their code, or in how one seed came out."""
    folders: dict[Path, list[ScoredRun]] = {}
    for run in sorted(condition.runs, key=lambda run: not run.finished):
        folders.setdefault(run.path.parent, []).append(run)
    versions: list[Version] = []
    for part in (part for runs in folders.values() for part in _within_folder(runs)):
        if alike := next((each for each in versions if each.agrees_with(part)), None):
            alike.add(*part.runs)
        else:
            versions.append(part)
    if len(versions) == 1:
        return [condition]
    studies = [each.runs[0].path.parent.parent.name for each in versions]
    found = []
    for number, (study, version) in enumerate(zip(studies, versions, strict=True)):
        tag = study if studies.count(study) == 1 else f"{study}#{number + 1}"
        name = f"{condition.name} ({tag})" if number else condition.name
        found.append(Condition(name, condition.settings | {"study": tag}, version.runs))
    return found


def _within_folder(runs: list[ScoredRun]) -> list["Version"]:
    """`code=accept` says that they belong together. A run with no score is counted against the first."""
    accepted, parts = any(run.config.get("code") == "accept" for run in runs), list[Version]()
    for run in runs:
        own = Version(run)
        if alike := next(
            (each for each in parts if accepted or not run.finished or each.agrees_with(own)), None
        ):
            alike.add(run)
        else:
            parts.append(own)
    return parts


class Version:
    def __init__(self, run: ScoredRun) -> None:
        self.runs: list[ScoredRun] = []
        self.seeds: dict[int, ScoredRun] = {}
        self.digests: dict[str, set[str]] = {}
        self.add(run)

    def add(self, *runs: ScoredRun) -> None:
        self.runs += runs
        for run in filter(lambda run: run.finished, runs):
            self.seeds.setdefault(run.config["seed"], run)
            for name, digest in (item for code in run.code for item in code.items()):
                self.digests.setdefault(name, set()).add(digest)

    def agrees_with(self, other: "Version") -> bool:
        return all(self.digests.get(name, own) == own for name, own in other.digests.items()) and all(
            self.seeds[seed].outcome() == run.outcome()
            for seed, run in other.seeds.items()
            if seed in self.seeds
        )


def _labels(conditions: list[Condition]) -> dict[str, str]:
    """The groups that vary and the settings that were changed. Then more, until no two are alike."""

    def shown(key: str) -> str:
        return key.removesuffix(".name")

    def varies(key: str) -> bool:
        return len({repr(each.settings[key]) for each in conditions if key in each.settings}) > 1

    def labels() -> dict[str, str]:
        return {
            each.name: " ".join(f"{shown(key)}={each.settings[key]}" for key in keys if key in each.settings)
            for each in conditions
        }

    every_key = list(dict.fromkeys(key for each in conditions for key in each.settings))
    changed = [key for key in every_key if any(f"-{shown(key)}=" in each.name for each in conditions)]
    keys = [key for key in dict.fromkeys([*GROUPS, *changed]) if varies(key)]
    while True:
        current = labels()
        counts = Counter(current.values())
        first: dict[str, Condition] = {}
        telling = [
            key
            for each in conditions
            for key in differing(first.setdefault(current[each.name], each).settings, each.settings)
            if key not in keys
        ]
        if not telling:
            return {name: label if label and counts[label] == 1 else name for name, label in current.items()}
        keys.append(telling[0])
