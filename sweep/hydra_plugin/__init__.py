"""Hydra's sweeper and launcher for worldsweep. Hydra wants them in the package `hydra_plugins`."""

import math
import shlex
from collections.abc import Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.plugins.plugin import Plugin
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

if TYPE_CHECKING:
    from worldsweep.runner.folder import RunFolder
    from worldsweep.sweep.experiments import Experiment
    from worldsweep.sweep.requests import Request

MAX_RUNS = 20_000


def register() -> None:
    """Hydra's own search does not see the plugins of an editable install."""
    plugins: list[tuple[str, type[Plugin], dict[str, None]]] = [
        ("sweeper", GridSweeper, dict.fromkeys(["params", "conditions", "only"])),
        (
            "launcher",
            StudyLauncher,
            dict.fromkeys(["bench", "decide", "evaluate", "evaluations", "reuse", "report", "seeds"]),
        ),
    ]
    for group, plugin, options in plugins:
        Plugins.instance().register(plugin)
        node = {"_target_": f"{__name__}.{plugin.__name__}", **options}
        ConfigStore.instance().store(group=f"hydra/{group}", name="worldsweep", node=node)


def _with_seed(overrides: Sequence[str], seed: object) -> list[str]:
    return [*(each for each in overrides if not each.startswith("seed=")), f"seed={seed}"]


class GridSweeper(Sweeper):
    """Hydra's grid, with a limit on its size, and without a folder or composing every config twice.

    An experiment may list `conditions`, each a line of overrides, or name them. Then the grid is made for
    each, or for `only` some. A condition overrides `params`, and the command line overrides both.
    """

    def __init__(
        self,
        params: dict[str, str] | None,
        conditions: Sequence[str] | Mapping[str, str] | None,
        only: Sequence[str] | None,
    ) -> None:
        self.params = [f"{key}={values}" for key, values in (params or {}).items()]
        self.names = list(map(str, conditions)) if isinstance(conditions, Mapping) else []
        lines = (
            conditions.items()
            if isinstance(conditions, Mapping)
            else [("", each) for each in conditions or [""]]
        )
        self.conditions, self.only = [(str(name), shlex.split(line or "")) for name, line in lines], only

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.parser = OverridesParser.create(config_loader=hydra_context.config_loader)
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> Any:
        if strange := [name for name in self.only or [] if name not in self.names]:
            raise HydraException(
                f"there is no condition '{strange[0]}'. Valid choices: {', '.join(self.names) or 'none'}"
            )
        if slashed := [name for name in self.names if "/" in name]:
            raise HydraException(f"a condition's name cannot hold a slash, as '{slashed[0]}' does")
        typed, grids = self._axes(arguments), []
        if self.names and len(typed.get("recipe", [])) > 1:
            raise HydraException(
                "an experiment's conditions may depend on the recipe, so give one recipe at a time"
            )
        for name, line in self.conditions:
            if self.only is None or name in self.only:
                own = self._axes(line)
                # A name no longer fits a condition whose own settings are overridden.
                fits = all(typed.get(key, values) == values for key, values in own.items())
                grids.append((name if fits else "", self._axes(self.params) | own | typed))
        if sum(math.prod(map(len, axes.values())) for _, axes in grids) > MAX_RUNS:
            raise HydraException(f"this sweep has more than {MAX_RUNS} runs, which is the limit")
        batch = [
            (name, axes, list(overrides)) for name, axes in grids for overrides in product(*axes.values())
        ]
        assert self.launcher is not None
        if isinstance(self.launcher, StudyLauncher):
            self.launcher.names = self.names
            self.launcher.members = [
                (
                    name,
                    [
                        each
                        for key, each in zip(axes, overrides, strict=True)
                        if key in typed or len(axes[key]) > 1
                    ],
                )
                for name, axes, overrides in batch
            ]
        returns = self.launcher.launch([overrides for *_, overrides in batch], initial_job_idx=0)
        return [[job.return_value for job in returns]]

    def _axes(self, arguments: list[str]) -> dict[str, list[str]]:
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
        return axes


class StudyLauncher(Launcher):
    """Takes the whole sweep at once, so that it can be checked, and finished runs skipped, first."""

    def __init__(
        self,
        bench: Mapping[str, Any] | None,
        decide: Mapping[str, Any] | None,
        evaluate: Sequence[str] | None,
        evaluations: Mapping[str, str] | None,
        reuse: Sequence[str] | None,
        report: DictConfig | None,
        seeds: str | None,
    ) -> None:
        self.seeds = seeds
        self.bench, self.decide, self.evaluated = bench, decide, [Path(path) for path in evaluate or ()]
        self.evaluations, self.reuse, self.report = dict(evaluations or {}), list(reuse or ()), report
        self.names: list[str] = []  # the sweeper's, and for each job its name and the overrides that vary
        self.members: list[tuple[str, list[str]]] = []

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader, self.config = hydra_context.config_loader, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        # Every Hydra app in this environment imports this module, so it stays light until it is used.
        from worldsweep.sweep.evaluations import how_to_run
        from worldsweep.sweep.launch import evaluate, launch

        requests, how = self._compose(job_overrides), how_to_run(job_overrides[0])
        concealed = [
            dict(zip(line, each.overrides, strict=True))
            for line, each in zip(job_overrides, requests, strict=True)
        ]
        self.members = [
            (name, [own[each] for each in line])
            for (name, line), own in zip(self.members, concealed, strict=False)
        ]
        scores: list[float | None] = [None] * len(requests)
        if self.bench:
            from worldsweep.sweep.bench import bench

            bench(requests, **self.bench)
        elif self.evaluated:
            evaluate(self.evaluated, requests)
        elif self.decide:
            from worldsweep.sweep.deciding import decide

            def run(batch: list[tuple[int, int]]) -> list["RunFolder"]:
                lines = [_with_seed(job_overrides[number], seed) for number, seed in batch]
                members = [self.members[number] for number, _ in batch]
                return launch(
                    self._compose(lines), self._experiment(members, how), wait=True, bears_failures=True
                )

            decide(requests, run, **self.decide)
        elif self.members:
            launch(requests, self._experiment(self.members, how))
        else:  # another sweeper, which chooses its next runs by these scores
            seeds = self._seeds()
            trials = [[_with_seed(line, seed) for seed in seeds] or [[*line]] for line in job_overrides]
            runs = self._compose([line for trial in trials for line in trial])
            found = iter(launch(runs, self._experiment([("", [])] * len(runs), how), wait=True))
            scores = [
                fmean(each.validation_score() for each in islice(found, len(trial))) for trial in trials
            ]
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

    def _experiment(self, members: list[tuple[str, list[str]]], how: list[str]) -> "Experiment":
        """`how` has the overrides that say where and how to run."""
        from worldsweep.sweep.app import as_meant
        from worldsweep.sweep.experiments import Experiment

        lines = [[as_meant(word, True) for word in shlex.split(line)] for line in self.evaluations.values()]
        later = dict(
            zip(map(str, self.evaluations), self._compose([[*line, *how] for line in lines]), strict=True)
        )
        design: Any = OmegaConf.to_container(self.report) if self.report else {}
        return Experiment(self.names, members, later, self.reuse, design)

    def _compose(self, batch: Sequence[Sequence[str]]) -> list["Request"]:
        from worldsweep.sweep.requests import Requests

        requests = Requests()
        for overrides in batch:
            requests.compose(overrides, lambda others: self.loader.load_sweep_config(self.config, others))
        return requests.all
