"""The command line: a verb, or else a Hydra app. Each imports only what it needs."""

import importlib
import os
import signal
import sys
from types import ModuleType

VERBS = ("bench", "cancel", "check", "completion", "decide", "evaluate", "report", "status", "sync")


def main() -> None:
    try:
        _main()
    except KeyboardInterrupt:
        sys.exit(130)


def _load(name: str) -> ModuleType:
    """Some libraries turn a KeyboardInterrupt during their import into an error of their own."""
    usual = signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    try:
        return importlib.import_module(f"worldsweep.{name}")
    finally:
        signal.signal(signal.SIGINT, usual)


def _main() -> None:
    _load("runner.config")
    from worldsweep.runner.config import UserError, unknown

    arguments = sys.argv[1:]
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        if "_ARGCOMPLETE" in os.environ:
            _load("sweep.completion_command").answer()
        elif arguments and arguments[0].isalpha():
            verb, *rest = arguments
            if verb not in VERBS:
                raise UserError(unknown("command", verb, list(VERBS)) + ". Settings are written key=value")
            _load(f"sweep.{verb}_command").main(rest)
        else:
            _load("sweep.app").main(arguments)
    except UserError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # as after `| head`
        os._exit(141)
    except OSError as error:
        sys.exit(f"error: {error.strerror}: {error.filename}" if error.filename else f"error: {error}")
