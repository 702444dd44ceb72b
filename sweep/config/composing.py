"""Composing configs with Hydra, and its errors in plain words."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import hydra
import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from worldsweep.store.errors import UserError, unknown
from worldsweep.sweep.config.own_code import find_modules_in
from worldsweep.sweep.config.suites import NO_HEADER

EXAMPLES = {"env.id": "CartPole-v1", "env.task": "walker-walk"}
PLUGINS = {
    "sweeper": ("GridSweeper", ["params", "conditions", "only"]),
    "launcher": ("StudyLauncher", ["evaluations", "reuse", "report", "seeds"]),
}


def register_configs() -> None:
    """Those of our sweeper and our launcher, which hold what an experiment declares."""
    for group, (name, options) in PLUGINS.items():
        node = {"_target_": f"hydra_plugins.worldsweep_launcher.{name}", **dict.fromkeys(options)}
        ConfigStore.instance().store(group=f"hydra/{group}", name="worldsweep", node=node)


def put_first(path: ConfigSearchPath, config_dir: str | Path | None) -> None:
    """A user's file wins over ours of the same name. With Hydra's own --config-dir it would be ignored."""
    if config_dir:
        path.prepend("user", f"file://{Path(config_dir).resolve()}", SearchPathQuery(provider="main"))


@contextmanager
def composer(config_dir: str | Path | None) -> Iterator[Callable[[list[str]], DictConfig]]:
    """Composes configs from overrides, and runs nothing."""
    register_configs()
    find_modules_in(config_dir)
    path = create_config_search_path("pkg://worldsweep.conf")
    put_first(path, config_dir)
    # The context puts back whatever Hydra the caller had.
    with in_plain_words(), hydra.initialize_config_module("worldsweep.conf", version_base="1.3"):
        GlobalHydra.instance().clear()
        Hydra.create_main_hydra2("worldsweep", path)
        yield partial(hydra.compose, "worldsweep", return_hydra_config=True)


@contextmanager
def in_plain_words() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from None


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
    if argument.startswith(("eval.planner.", "eval.env.", "env.kwargs", "cluster.sbatch.", "agent.losses.")):
        return f"++{argument}"  # these keys do not exist until they are set
    if sweeping and re.match(r"(agent|env|augment|planner)\.", argument):
        # Hydra first composes a sweep without its swept groups, and so with the default agent's keys.
        return f"++{argument}"
    if match := re.fullmatch(r"""(study|root)=((?!['"])[^$,]*)""", argument):
        # A path is text. Hydra would read 2027_01 as the number 202701, and refuse an umlaut.
        return f"{match[1]}={quoted(match[2])}"
    if match := re.fullmatch(
        r"""init=((?!['"]|null$)[^$]+)""", argument
    ):  # and a condition's name may hold an =
        return "init=" + ",".join(each if each == "null" else quoted(each) for each in match[1].split(","))
    return argument


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return unknown(group, name, list(error.options))
    if isinstance(error, OverrideParseException):
        return f"cannot read '{error.override}': {error.message}"
    if isinstance(error, MissingMandatoryValue):
        example = EXAMPLES.get(str(error.full_key))
        return f"{error.full_key} needs a value" + f", such as {error.full_key}={example}" * bool(example)
    if "Could not override 'env@suite" in str(error):
        return NO_HEADER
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
