"""Telling the conditions of stored runs apart, and naming them by what differs."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worldsweep.analysis.readers.run_folders import ScoredRun
from worldsweep.analysis.results import natural
from worldsweep.store.conditions import differing, same

GROUPS = ("agent.name", "env.name", "augment.name", "recipe")


@dataclass
class Condition:
    name: str
    settings: dict[str, Any]
    runs: list[ScoredRun] = field(default_factory=list)


def group_runs(runs: list[ScoredRun]) -> list[Condition]:
    """By their settings, so that runs which differ are never pooled, whatever their folders are called."""
    conditions: list[Condition] = []
    named: dict[str, list[Condition]] = {}
    for run in sorted(runs, key=lambda run: natural(run.name)):
        folder, settings = run.path.parent.name, run.settings()
        namesakes = named.setdefault(folder, [])
        match = next((known for known in namesakes if not differing(known.settings, settings)), None)
        match = match or next((known for known in conditions if same(known.settings, settings)), None)
        if match is None:
            match = Condition(f"{folder} ({len(namesakes) + 1})" if namesakes else folder, settings)
            conditions.append(match)
            namesakes.append(match)
        match.settings = settings | match.settings
        match.runs.append(run)
    return [version for condition in conditions for version in _versions(condition)]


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


def label_conditions(conditions: list[Condition]) -> dict[str, str]:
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


def methods_of(conditions: list[Condition]) -> dict[str, str]:
    """The environment's id names a task, so conditions that differ in nothing else are one method.

    Gives each condition's method, or nothing if no method has two tasks.
    """
    methods: list[Condition] = []
    found = {}
    for each in conditions:
        settings = {key: value for key, value in each.settings.items() if key != "env.id"}
        method = next((known for known in methods if same(known.settings, settings)), None)
        if method is None:
            methods.append(method := Condition(each.name, settings))
        found[each.name] = method.name
    if len(methods) == len(conditions):
        return {}
    labels = label_conditions(methods)
    if len(methods) == 1:
        labels = {methods[0].name: f"agent={methods[0].settings['agent.name']}"}
    return {name: labels[method] for name, method in found.items()}
