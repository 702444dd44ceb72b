"""How a command ends when it cannot do what it was asked."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from worldsweep.store.errors import Unfinished, UserError


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except Unfinished as stop:
        sys.exit(128 + stop.signal if stop.signal else 1)
    except UserError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # as after `| head`
        os._exit(141)
    except OSError as error:
        sys.exit(f"error: {error.strerror}: {error.filename}" if error.filename else f"error: {error}")
