"""The command line: a verb, or else a Hydra app. Each imports only what it needs."""

import importlib
import os
import sys

from worldsweep.runner.config import UserError, unknown

VERBS = ("bench", "cancel", "check", "completion", "decide", "evaluate", "report", "status", "sync")


def main() -> None:
    arguments = sys.argv[1:]
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        if "_ARGCOMPLETE" in os.environ:
            importlib.import_module("worldsweep.sweep.completion_command").answer()
        elif arguments and arguments[0].isalpha():
            verb, *rest = arguments
            if verb not in VERBS:
                raise UserError(unknown("command", verb, list(VERBS)) + ". Settings are written key=value")
            importlib.import_module(f"worldsweep.sweep.{verb}_command").main(rest)
        else:
            importlib.import_module("worldsweep.sweep.app").main(arguments)
    except UserError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # as after `| head`
        os._exit(141)
    except OSError as error:
        sys.exit(f"error: {error.strerror}: {error.filename}" if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
