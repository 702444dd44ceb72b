"""Hydra's sweeper and launcher for worldsweep. Hydra wants them in the package `hydra_plugins`."""

import math
import shlex
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.plugins.plugin import Plugin
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

MAX_RUNS = 20_000


def register() -> None:
    """Hydra's own search does not see the plugins of an editable install."""
    plugins: list[tuple[str, type[Plugin], dict[str, None]]] = [
        ("sweeper", GridSweeper, {"params": None, "conditions": None}),
        ("launcher", StudyLauncher, {"evaluate": None}),
    ]
    for group, plugin, options in plugins:
        Plugins.instance().register(plugin)
        node = {"_target_": f"{__name__}.{plugin.__name__}", **options}
        ConfigStore.instance().store(group=f"hydra/{group}", name="worldsweep", node=node)


class GridSweeper(Sweeper):
    """Hydra's grid, with a limit on its size, and without a folder or composing every config twice.

    An experiment may list `conditions`, each a line of overrides, and then the grid is made for each of them.
    A condition overrides `params`, and the command line overrides both.
    """

    def __init__(self, params: dict[str, str] | None, conditions: Sequence[str] | None) -> None:
        self.params = [f"{key}={values}" for key, values in (params or {}).items()]
        self.conditions = [shlex.split(line) for line in conditions or [""]]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.parser = OverridesParser.create(config_loader=hydra_context.config_loader)
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> Any:
        grids = [self._axes([*self.params, *condition, *arguments]) for condition in self.conditions]
        if sum(math.prod(map(len, axes)) for axes in grids) > MAX_RUNS:
            raise HydraException(f"this sweep has more than {MAX_RUNS} runs, which is the limit")
        batch = [list(overrides) for axes in grids for overrides in product(*axes)]
        assert self.launcher is not None
        return [[job.return_value for job in self.launcher.launch(batch, initial_job_idx=0)]]

    def _axes(self, arguments: list[str]) -> list[list[str]]:
        axes = {}
        for override in self.parser.parse_overrides(arguments):
            if override.is_discrete_sweep():
                values = list(islice(override.sweep_string_iterator(), MAX_RUNS + 1))
            elif override.is_sweep_override():
                raise HydraException(f"{override.input_line}: a grid needs a list of values or a range")
            else:
                values = [override.get_value_element_as_str()]
            if not values:
                raise HydraException(f"{override.input_line} gives no values, so there is nothing to run")
            key = override.get_key_element()
            axes[key.lstrip("+")] = [f"{key}={value}" for value in values]
        return list(axes.values())


class StudyLauncher(Launcher):
    """Takes the whole sweep at once, so that it can be checked, and finished runs skipped, first."""

    def __init__(self, evaluate: Sequence[str] | None) -> None:
        self.evaluated = [Path(path) for path in evaluate or ()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader, self.config = hydra_context.config_loader, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        # Every Hydra app in this environment imports this module, so it stays light until it is used.
        from worldsweep.sweep.launch import evaluate, launch
        from worldsweep.sweep.requests import Requests

        requests = Requests()
        for overrides in job_overrides:
            requests.compose(overrides, lambda others: self.loader.load_sweep_config(self.config, others))
        evaluate(self.evaluated, requests.all) if self.evaluated else launch(requests.all)
        return [JobReturn(overrides=overrides, status=JobStatus.COMPLETED) for overrides in job_overrides]
