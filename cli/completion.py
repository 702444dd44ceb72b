"""`worldsweep completion`, and the answers that the shell then asks for."""

import argparse
import importlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import argcomplete

from worldsweep.cli import VERBS
from worldsweep.store.conditions import flatten
from worldsweep.store.errors import UserError


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep completion",
        description="Print the code that makes Tab complete commands, options, groups and keys.",
        epilog='Put this in ~/.bashrc or ~/.zshrc: eval "$(worldsweep completion)"',
    )
    parser.add_argument("shell", nargs="?", default="bash", choices=["bash", "zsh", "fish"])
    return parser


def main(arguments: list[str]) -> None:
    print(argcomplete.shellcode(["worldsweep"], shell=parser().parse_args(arguments).shell))


def answer() -> None:
    """Writes the completions of the shell's line, and ends the process."""
    before = argcomplete.split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))[3][1:]
    if before and before[0] in VERBS:
        own = importlib.import_module(f"worldsweep.cli.{before[0]}").parser()
        os.environ["_ARGCOMPLETE"] = "2"  # the verb is part of the program's name
    else:
        own = argparse.ArgumentParser()
        own.add_argument("settings", nargs="*")
        own.add_argument("-m", "--multirun", action="store_true")
        own.add_argument("--config-dir")
        own.add_argument("--cfg", choices=["job", "hydra", "all"])

    def settings(prefix: str, parsed_args: argparse.Namespace, **others: Any) -> list[str]:
        found = [] if before else list(VERBS)
        if before[:1] == ["evaluate"]:
            found += argcomplete.DirectoriesCompleter()(prefix, **others)
        with suppress(UserError):  # of a line that is not right yet
            found += _settings(prefix, before, parsed_args.config_dir)
        return found

    for action in own._actions:
        if action.dest in ("settings", "words"):
            action.completer = settings
    argcomplete.autocomplete(own, always_complete_options=False)


def _settings(prefix: str, before: list[str], config_dir: str | None) -> Iterator[str]:
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    from worldsweep.sweep.config.composing import composer
    from worldsweep.sweep.config.requests import GROUPS

    groups, (key, equals, values) = (*GROUPS, "cluster", "experiment"), prefix.partition("=")
    with composer(config_dir) as compose:
        if equals:
            earlier = values[: values.rfind(",") + 1]
            choices = GlobalHydra.instance().config_loader().get_group_options(key) if key in groups else []
            yield from (f"{key}={earlier}{choice}" for choice in choices)
            return
        config: Any = OmegaConf.to_container(
            compose([word.partition(",")[0] for word in before if word.partition("=")[0] in groups])
        )
    yield from (f"{group}=" for group in groups)
    for name, _ in flatten(config):
        if not name.startswith("hydra.") and not name.endswith(
            (".name", "._target_", "._family_", "suite.tasks")
        ):
            # One level at a time, as a shell completes a path.
            yield name[: dot + 1] if (dot := name.find(".", len(prefix))) > 0 else f"{name}="
