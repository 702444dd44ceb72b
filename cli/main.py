"""The command line: a verb, or else a Hydra app. Each imports only what it needs."""

import importlib
import os
import signal
import sys
from types import ModuleType

from worldsweep.cli import VERBS


def main() -> None:
    try:
        _main()
    except KeyboardInterrupt:
        sys.exit(130)


def _load(name: str) -> ModuleType:
    """Some libraries turn a KeyboardInterrupt during their import into an error of their own."""
    usual = signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    try:
        return importlib.import_module(f"worldsweep.cli.{name}")
    finally:
        signal.signal(signal.SIGINT, usual)


def _main() -> None:
    exit_codes = _load("exits").exit_codes
    from worldsweep.store.errors import UserError, unknown

    arguments = sys.argv[1:]
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    with exit_codes():
        if "_ARGCOMPLETE" in os.environ:
            _load("completion").answer()
        elif arguments and arguments[0].isalpha():
            verb, *rest = arguments
            if verb not in VERBS:
                raise UserError(unknown("command", verb, list(VERBS)) + ". Settings are written key=value")
            _load(verb).main(rest)
        else:
            _load("run").main(arguments)
