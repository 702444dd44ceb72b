"""From Hydra's composed configs to plain, checked requests for runs."""

import copy
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from worldsweep.store.conditions import condition_of, same
from worldsweep.store.config import PARTS, RunConfig
from worldsweep.store.errors import parse
from worldsweep.sweep.config.concealing import conceal, concealed_overrides
from worldsweep.sweep.config.suites import TASK, check_follows, chosen_task

GROUPS = (*PARTS, "recipe", "suite")
HOW_TO_RUN = {"cluster", "device", "code", "wandb"}


@dataclass(frozen=True)
class Request:
    config: RunConfig
    overrides: list[str]
    choices: list[str]  # of the groups, as far as they are needed to tell conditions apart
    changed: list[str]  # keys whose values are not the defaults of those choices
    typed: list[str]  # keys that the overrides name, whatever their values


class Requests:
    """Composing is slow, so it is done once for each condition and not for each seed."""

    def __init__(self) -> None:
        self.all: list[Request] = []
        self._defaults: dict[tuple[str, ...], DictConfig] = {}
        self._composed: dict[tuple[str, ...], Request] = {}

    def compose(self, overrides: Sequence[str], load: Callable[[list[str]], DictConfig]) -> None:
        """Add the run that `overrides` ask for. `load` composes a config, Hydra's own part included."""
        seeds = [match for override in overrides if (match := re.fullmatch(r"seed=(\d{1,9})", override))]
        others = tuple(override for override in overrides if not seeds or override != seeds[-1][0])
        if seeds and (known := self._composed.get(others)):
            config = known.config.model_copy(update={"seed": int(seeds[-1][1])})
            own = [seeds[-1][0] if each == f"seed={known.config.seed}" else each for each in known.overrides]
            self.all.append(replace(known, config=config, overrides=own))
            return
        composed = load(list(overrides))
        task = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
        self.add(task, composed.hydra)
        if seeds and not re.search(r"\$\{[^}]*seed", str(_plain(task, resolve=False))):
            self._composed[others] = self.all[-1]

    def add(self, config: DictConfig, hydra_config: Any) -> None:
        chosen = {group: hydra_config.runtime.choices.get(group) for group in GROUPS}
        suite = chosen_task(chosen["suite"] or "none", section := plain_value(config, "suite") or {})
        values = conceal(_plain(config, resolve=True), _plain(config, resolve=False))
        checked = parse(RunConfig, values | {"suite": suite})
        if (
            checked.init
        ):  # so that the condition is the same however it is typed, and wherever the results move
            init = os.path.relpath(Path(checked.init).expanduser().resolve(), checked.folder.parent)
            checked = checked.model_copy(update={"init": init})
        usual = self._default(agent=chosen["agent"], env=chosen["env"]).hydra.runtime.choices
        named = {"augment": checked.augment["name"]} if chosen["augment"] == "shift_if_frames" else {}
        choices = [
            f"{group}={choice}" if group in ("planner", "suite") else str(named.get(group, choice))
            for group, choice in chosen.items()
            if group in ("agent", "env", "augment") or choice != usual.get(group)
        ]
        overrides = list(hydra_config.overrides.task)
        typed = [override.key_or_group for override in OverridesParser.create().parse_overrides(overrides)]
        changed = _changed(config, default := self._default(**chosen))
        if checked.suite:
            check_follows(checked.suite, condition_of(_plain(default, resolve=False)), changed, section)
            choices.append(checked.suite.task)  # which names it, like a group's choice
            typed = [key for key in typed if key != TASK]
        self.all.append(Request(checked, concealed_overrides(overrides, values), choices, changed, typed))

    def _default(self, **chosen: str | None) -> DictConfig:
        overrides = tuple(f"{group}='{choice}'" for group, choice in chosen.items() if choice is not None)
        if overrides not in self._defaults:
            self._defaults[overrides] = hydra.compose("worldsweep", list(overrides), return_hydra_config=True)
        return self._defaults[overrides]


def group_of(override: str) -> str:
    """The first part of its key."""
    return re.split(r"[.=]", override.lstrip("+~"))[0]


def how_to_run(overrides: Sequence[str]) -> list[str]:
    return [each for each in overrides if group_of(each) in HOW_TO_RUN]


def _changed(config: DictConfig, default: DictConfig) -> list[str]:
    """A value that follows from another, as the paper's widths follow from the resolution, is no change."""
    written, usual = condition_of(_plain(config, resolve=False)), condition_of(_plain(default, resolve=False))
    changed = []
    for key in sorted(written):
        if key.startswith("suite.") or (key in usual and same(written[key], usual[key])):
            continue
        if key not in usual or "${" not in str([written[key], usual[key]]):
            changed.append(key)
        else:
            probe = copy.deepcopy(config)
            OmegaConf.update(probe, key, usual[key], merge=False)
            if not same(plain_value(probe, key), plain_value(config, key)):
                changed.append(key)
    return changed


def plain_value(config: DictConfig, key: str) -> Any:
    value = OmegaConf.select(config, key)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _plain(config: DictConfig, *, resolve: bool) -> dict[str, Any]:
    values = OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}
