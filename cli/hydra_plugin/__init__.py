"""Hydra's sweeper and launcher for worldsweep. Hydra wants them in the package `hydra_plugins`.

Every Hydra app in this environment imports this module, so it imports worldsweep only when it is used.
"""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


def register() -> None:
    """Hydra's own search does not see the plugins of an editable install."""
    from worldsweep.sweep.config.composing import register_configs

    register_configs()
    Plugins.instance().register(GridSweeper)
    Plugins.instance().register(StudyLauncher)


class GridSweeper(Sweeper):
    def __init__(self, **options: Any) -> None:
        """The `Grid` reads the options from the config."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from worldsweep.sweep.config.grid import Grid

        self.grid = Grid(hydra_context.config_loader, config)
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> Any:
        from worldsweep.cli.suites import report_suites
        from worldsweep.cli.terminal import Terminal
        from worldsweep.sweep.launch import Launch

        assert self.launcher is not None
        lines = self.grid.lines(arguments)
        if isinstance(self.launcher, StudyLauncher):
            requests, experiment = self.grid.compose(lines)
            report_suites(requests, Launch(Terminal()).train(requests, experiment))
            return [[None] * len(lines)]
        return [[job.return_value for job in self.launcher.launch([line.overrides for line in lines], 0)]]


class StudyLauncher(Launcher):
    """For any other sweeper. It takes each batch at once, and returns the validation scores to tune on."""

    def __init__(self, seeds: str | None, **options: Any) -> None:
        self.seeds = seeds

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader, self.config = hydra_context.config_loader, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from worldsweep.cli.terminal import Terminal
        from worldsweep.sweep.config.grid import Grid, Line
        from worldsweep.sweep.launch import Launch

        seeds, lines = self._seeds(), [Line([*each]) for each in job_overrides]
        trials = [[line.with_seed(seed) for seed in seeds] or [line] for line in lines]
        runs = Grid(self.loader, self.config).compose([line for trial in trials for line in trial])
        folders = iter(Launch(Terminal(), wait=True).train(*runs))
        scores = [fmean(each.validation_score() for each in islice(folders, len(trial))) for trial in trials]
        Path(self.config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)
        return [
            JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=value)
            for overrides, value in zip(job_overrides, scores, strict=True)
        ]

    def _seeds(self) -> list[str]:
        """Those over which each trial of a tuner is averaged."""
        hydra = self.config.hydra
        if hydra.sweeper._target_.endswith("BasicSweeper"):
            return []
        declared = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        lines = [
            each for each in (*declared, *hydra.overrides.task, self.seeds or "") if each.startswith("seed=")
        ]
        if not lines:
            return []
        seeds = OverridesParser.create().parse_override(lines[-1])
        if seeds.is_interval_sweep():
            raise HydraException(
                f"{lines[-1]}: seeds are not tuned. List those to average over, as seed=100,101"
            )
        return (
            list(seeds.sweep_string_iterator())
            if seeds.is_sweep_override()
            else [seeds.get_value_element_as_str()]
        )
