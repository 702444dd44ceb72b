"""The runs that a command line and its experiment ask for."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from worldsweep.store.errors import UserError, unknown
from worldsweep.sweep.config import suites
from worldsweep.sweep.config.composing import as_meant, composer, quoted
from worldsweep.sweep.config.inheritance import inherited
from worldsweep.sweep.config.requests import Request, Requests, how_to_run, plain_value

MAX_RUNS = 20_000

Axes = dict[str, list[str]]  # for each key, the overrides that give it each of its values


class Line(NamedTuple):
    """The overrides of one run."""

    overrides: list[str]
    name: str = ""  # of the experiment's condition
    telling: Sequence[str] = ()  # those of the overrides that may tell it from others of that name

    def with_seed(self, seed: object) -> "Line":
        others = [each for each in self.overrides if not each.startswith("seed=")]
        telling = [each for each in self.telling if each in others]
        return Line([*others, f"seed={seed}"], self.name, telling)


class Experiment(NamedTuple):
    """What is declared besides the runs. A plain sweep declares nothing."""

    names: Sequence[str] = ()  # of the conditions
    members: Sequence[tuple[str, list[str]]] = ()  # each run's name, and the overrides that tell it apart
    evaluations: Mapping[str, Request] = {}
    sources: Sequence[str] = ()  # studies whose finished runs may be copied
    design: Mapping[str, Any] = {}  # of the report


class Grid:
    """Hydra's grid, with a limit on its size, and without a folder or composing every config twice.

    An experiment may list `conditions`, each a line of overrides, or name them. Then the grid is made for
    each, or for `only` some. A condition overrides `params`, and the command line overrides both.
    With a suite, the grid is made for each of its tasks, whose own overrides yield to all of those.
    """

    def __init__(self, loader: ConfigLoader, config: DictConfig) -> None:
        self.loader, self.config = loader, config
        self.parser = OverridesParser.create(config_loader=loader)
        self.sweeper, self.launcher = config.hydra.sweeper, config.hydra.launcher
        conditions: Any = self.sweeper.get("conditions") or [""]
        self.names = [*map(str, conditions)] if isinstance(conditions, Mapping) else []
        self.conditions = (
            [(name, conditions[name]) for name in conditions]
            if self.names
            else [("", each) for each in conditions]
        )

    def lines(self, arguments: Sequence[str] | None = None) -> list[Line]:
        """For the `arguments`, or else for those that the config was composed with."""
        only = self.sweeper.get("only")
        if strange := [name for name in only or [] if name not in self.names]:
            raise UserError(unknown("condition", strange[0], self.names))
        if slashed := [name for name in self.names if "/" in name]:
            raise UserError(f"a condition's name cannot hold a slash, as '{slashed[0]}' does")
        typed, grids = self._axes(self.config.hydra.overrides.task if arguments is None else arguments), []
        if self.names and len(typed.get("recipe", [])) > 1:
            raise UserError(
                "an experiment's conditions may depend on the recipe, so give one recipe at a time"
            )
        params = self._axes([f"{key}={values}" for key, values in (self.sweeper.get("params") or {}).items()])
        for name, line in self.conditions:
            if only is None or str(name) in only:
                own = self._axes(shlex.split(line or ""))
                # A name no longer fits a condition whose own settings are overridden.
                fits = all(typed.get(key, values) == values for key, values in own.items())
                whole = params | own | typed
                telling = {key for key, values in whole.items() if key in typed or len(values) > 1}
                grids += [(str(name) if fits else "", *each, telling) for each in self._by_task(whole)]
        if sum(math.prod(map(len, axes.values())) for _, axes, _, _ in grids) > MAX_RUNS:
            raise UserError(f"this sweep has more than {MAX_RUNS} runs, which is the limit")
        return [
            Line(
                [*task, *line],
                name,
                [each for key, each in zip(axes, line, strict=True) if key in telling],
            )
            for name, axes, task, telling in grids
            for line in product(*axes.values())
        ]

    def _by_task(self, axes: Axes) -> Iterator[tuple[Axes, list[str]]]:
        """The rest of the grid, and the overrides of one task, for each task of the suites that it names."""
        for choice in axes.get("suite", [None]):
            config = self.config
            if choice:
                own = [values[0] for key, values in axes.items() if key.startswith("suite.tasks")]
                config = self.loader.load_sweep_config(config, [*axes.get("experiment", ()), choice, *own])
            rest = axes | ({"suite": [choice]} if choice else {})
            if not (tasks := suites.tasks_of(plain_value(config, "suite") or {})):
                yield rest, []
                continue
            wanted = [str(each.value()) for each in self.parser.parse_overrides(rest.pop(suites.TASK, []))]
            for name in wanted or tasks:
                words = suites.overrides_of(tasks.get(name, suites.Task()))
                settings = self._axes([as_meant(word, True) for word in words])
                if swept := [key for key, values in settings.items() if len(values) > 1]:
                    raise UserError(
                        f"the task {name} is one task, so it cannot give {swept[0]} several values"
                    )
                own = [values[0] for key, values in settings.items() if key not in rest]
                yield rest, [f"{suites.TASK}={quoted(name)}", *own]

    def requests(self, lines: Sequence[Line]) -> list[Request]:
        requests = Requests()
        for line in lines:
            requests.compose(
                inherited(line.overrides), lambda each: self.loader.load_sweep_config(self.config, each)
            )
        suites.check_distinct(request.config for request in requests.all)
        return requests.all

    def compose(self, lines: Sequence[Line]) -> tuple[list[Request], Experiment]:
        requests, members, how = self.requests(lines), [], how_to_run(lines[0].overrides)
        for line, request in zip(lines, requests, strict=True):
            concealed = dict(zip(reversed(line.overrides), reversed(request.overrides), strict=False))
            members.append((line.name, [concealed[each] for each in line.telling]))
        declared = self.launcher.get("evaluations") or {}
        later = self.requests(
            [
                Line([*(as_meant(word, True) for word in shlex.split(each)), *how])
                for each in declared.values()
            ]
        )
        design: Any = OmegaConf.to_container(self.launcher.report) if self.launcher.get("report") else {}
        evaluations = dict(zip(map(str, declared), later, strict=True))
        return requests, Experiment(
            self.names, members, evaluations, [*(self.launcher.get("reuse") or ())], design
        )

    def _axes(self, arguments: Sequence[str]) -> Axes:
        axes = {}
        for override in self.parser.parse_overrides([*arguments]):
            if override.is_discrete_sweep():
                values = list(islice(override.sweep_string_iterator(), MAX_RUNS + 1))
            elif override.is_sweep_override():
                raise UserError(f"{override.input_line}: a grid needs a list of values or a range")
            else:
                values = [override.get_value_element_as_str()]
            if not values:
                raise UserError(f"{override.input_line} gives no values, so there is nothing to run")
            key = override.get_key_element()
            axes[key.lstrip("+")] = [f"{key}={value}" for value in values]
        return axes


@contextmanager
def grid_of(settings: Sequence[str], config_dir: str | Path | None) -> Iterator[Grid]:
    """`settings` are as on the command line of a sweep."""
    with composer(config_dir):
        loader, overrides = (
            GlobalHydra.instance().config_loader(),
            [as_meant(each, True) for each in settings],
        )
        yield Grid(loader, loader.load_configuration("worldsweep", overrides, RunMode.MULTIRUN))
