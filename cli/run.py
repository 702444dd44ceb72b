"""`worldsweep` with no verb, which is a Hydra app."""

import argparse
import os
import sys

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig

from hydra_plugins.worldsweep_launcher import register
from worldsweep.cli.exits import exit_codes
from worldsweep.cli.terminal import Terminal
from worldsweep.sweep.config.composing import as_meant, in_plain_words, put_first, quoted
from worldsweep.sweep.config.inheritance import inherited
from worldsweep.sweep.config.own_code import find_modules_in
from worldsweep.sweep.config.requests import Requests
from worldsweep.sweep.launch import Launch

GRIDS = ("worldsweep", "basic")  # any other sweeper would tune the seeds
NO_SWEEP = ("--cfg", "-c", "--info", "-i", "--run", "-r")  # Hydra refuses these beside --multirun


def main(arguments: list[str]) -> None:
    register()
    flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--config-dir", "-cd")
    flags.add_argument("--multirun", "-m", action="store_true")
    options, rest = flags.parse_known_args(arguments)
    suite = any(each.startswith("suite=") and each != "suite=none" for each in rest)
    multirun = (options.multirun or suite) and not any(each.partition("=")[0] in NO_SWEEP for each in rest)
    sweeping = multirun or any(each.startswith("experiment=") for each in rest)
    find_modules_in(options.config_dir)
    _search_first(options.config_dir)
    if any(each.startswith("hydra/sweeper=") and each.partition("=")[2] not in GRIDS for each in rest):
        rest = [f"hydra.launcher.seeds={quoted(each)}" if each.startswith("seed=") else each for each in rest]
    rest = [as_meant(argument, sweeping) for argument in rest]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises, instead of printing a traceback
    with in_plain_words():
        if not sweeping:  # Hydra takes flags only before or after all the overrides
            place = next((number for number, each in enumerate(rest) if each.startswith("init=")), len(rest))
            rest[place:place] = inherited(rest)[: -len(rest)]
        sys.argv[1:] = ["--multirun"] * multirun + rest
        _single_run()


def _search_first(config_dir: str | None) -> None:
    class OwnConfigs(SearchPathPlugin):
        def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
            put_first(search_path, config_dir)

    Plugins.instance().register(OwnConfigs)


@hydra.main(config_path="pkg://worldsweep.conf", config_name="worldsweep", version_base="1.3")
def _single_run(config: DictConfig) -> float | None:
    """Gives Hydra the run's validation score."""
    requests = Requests()
    with exit_codes():  # Hydra lets an exit through without a preamble of its own
        with in_plain_words():
            requests.add(config, HydraConfig.get())
        (folder,) = Launch(Terminal()).train(requests.all)
        return folder.validation_score() if folder.read_status().finished else None
