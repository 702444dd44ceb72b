"""Telling the conditions of stored runs apart, and naming them by what differs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from worldsweep.analysis.results import natural
from worldsweep.analysis.run_folders import StoredRun

GROUPS = ("agent.name", "env.name", "augment.name", "recipe")


@dataclass
class Condition:
    name: str
    settings: dict[str, Any]
    runs: list[StoredRun] = field(default_factory=list)


def differing(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """A key that only one has, because a later release added it, is no difference."""
    return [key for key in one if key in other and one[key] != other[key]]


def group_runs(runs: list[StoredRun]) -> list[Condition]:
    """By their settings, so that runs which differ are never pooled, whatever their folders are called."""
    conditions: list[Condition] = []
    named: dict[str, list[Condition]] = {}
    for run in sorted(runs, key=lambda run: natural(run.name)):
        folder, settings = run.path.parent.name, run.settings()
        namesakes = named.setdefault(folder, [])
        match = next((known for known in namesakes if not differing(known.settings, settings)), None)
        match = match or next((known for known in conditions if known.settings == settings), None)
        if match is None:
            match = Condition(f"{folder} ({len(namesakes) + 1})" if namesakes else folder, settings)
            conditions.append(match)
            namesakes.append(match)
        match.settings = settings | match.settings
        match.runs.append(run)
    return conditions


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
