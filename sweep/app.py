"""The Hydra app, and its errors in plain words."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import hydra
import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from hydra_plugins.worldsweep_launcher import register
from worldsweep.runner.config import UserError, unknown
from worldsweep.sweep.launch import launch, score
from worldsweep.sweep.own_code import find_modules_in
from worldsweep.sweep.requests import Requests

GRIDS = ("worldsweep", "basic")  # any other sweeper would tune the seeds


def main(arguments: list[str]) -> None:
    register()
    sweeping = any(each in ("-m", "--multirun") or each.startswith("experiment=") for each in arguments)
    flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--config-dir", "-cd")
    flags.add_argument("--multirun", "-m", action="store_true")
    options, rest = flags.parse_known_args(arguments)
    find_modules_in(options.config_dir)
    # Hydra takes flags only before or after all the overrides.
    first = ["--multirun"] * options.multirun + ["--config-dir", options.config_dir] * bool(
        options.config_dir
    )
    if any(each.startswith("hydra/sweeper=") and each.partition("=")[2] not in GRIDS for each in rest):
        rest = [f"hydra.launcher.seeds={quoted(each)}" if each.startswith("seed=") else each for each in rest]
    sys.argv[1:] = [*first, *(as_meant(argument, sweeping) for argument in rest)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises, instead of printing a traceback
    with _in_plain_words():
        _single_run()


def sweep(overrides: list[str], config_dir: str | None) -> None:
    main(["--multirun", *(["--config-dir", config_dir] if config_dir else []), *overrides])


@contextmanager
def composer(config_dir: str | Path | None) -> Iterator[Callable[[list[str]], DictConfig]]:
    """Composes configs from overrides, and runs nothing."""
    register()
    find_modules_in(config_dir)
    path = create_config_search_path("pkg://worldsweep.conf")
    if config_dir:
        path.prepend("user", f"file://{Path(config_dir).resolve()}", SearchPathQuery(provider="schema"))
    # The context puts back whatever Hydra the caller had.
    with _in_plain_words(), hydra.initialize_config_module("worldsweep.conf", version_base="1.3"):
        GlobalHydra.instance().clear()
        Hydra.create_main_hydra2("worldsweep", path)
        yield partial(hydra.compose, "config", return_hydra_config=True)


@contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from None


@hydra.main(config_path="pkg://worldsweep.conf", config_name="config", version_base="1.3")
def _single_run(config: DictConfig) -> float | None:
    requests = Requests()
    try:
        with _in_plain_words():
            requests.add(config, HydraConfig.get())
        return score(*launch(requests.all))
    except UserError as error:
        sys.exit(f"error: {error}")  # which Hydra lets through without a preamble of its own


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def as_meant(argument: str, sweeping: bool) -> str:
    """Spare the user some of Hydra's rules."""
    if argument.startswith("eval.planner="):
        return (
            argument.replace("eval.planner=", "+planner@eval.planner=", 1)
            if "{" not in argument
            else argument
        )
    if argument.startswith(("eval.planner.", "eval.env.", "env.kwargs", "cluster.sbatch.")):
        return f"++{argument}"  # these keys do not exist until they are set
    if sweeping and re.match(r"(agent|env|augment|planner)\.", argument):
        # Hydra first composes a sweep without its swept groups, and so with the default agent's keys.
        return f"++{argument}"
    if match := re.fullmatch(r"""(study|root)=((?!['"])[^$,]*)""", argument):
        # A path is text. Hydra would read 2027_01 as the number 202701, and refuse an umlaut.
        return f"{match[1]}={quoted(match[2])}"
    return argument


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return unknown(group, name, list(error.options))
    if isinstance(error, OverrideParseException):
        return f"cannot read '{error.override}': {error.message}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} needs a value" + ", such as env.id=CartPole-v1" * (
            error.full_key == "env.id"
        )
    cause = error.__cause__
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and (keys := _keys_beside(cause)) is not None:
        return unknown("key", str(cause.full_key), keys)
    if isinstance(error, yaml.YAMLError):
        return f"a config file is not valid YAML: {error}"
    text = "\n".join(str(part) for part in (error, cause) if part and str(part))
    return text.split("\nConfig search path:")[0].strip()


def _keys_beside(error: OmegaConfBaseException) -> list[str] | None:
    parent = error.parent_node
    return [str(key) for key in parent if key != "hydra"] if OmegaConf.is_dict(parent) else None
