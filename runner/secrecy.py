"""Secrets in a run: read from the environment for the parts, and kept out of whatever is written."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from worldsweep.store.errors import UserError
from worldsweep.store.secrets import NUMBER_REFERENCE, REFERENCE, map_leaves

SHORTEST = 4  # characters. A shorter secret would be found all over any text


def revealed(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """A copy with each reference replaced by its secret."""

    def reveal(key: str, value: Any) -> Any:
        def read(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise UserError(f"{key} is a secret, which is never stored. Export it as {match[1]}")
            return os.environ[match[1]]

        if not isinstance(value, str):
            return value
        number = NUMBER_REFERENCE.fullmatch(value)
        return json.loads(read(number)) if number else REFERENCE.sub(read, value)

    return map_leaves(values, reveal, prefix)


def secrets_of(values: object) -> list[str]:
    """Those to which `values` refer, the longest first."""
    found = {os.environ.get(name, "") for name in REFERENCE.findall(repr(values))}
    return sorted((each for each in found if len(each) >= SHORTEST), key=len, reverse=True)


def redacted(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        for form in (secret, repr(secret)[1:-1], *(line for line in secret.splitlines() if len(line) > 16)):
            text = text.replace(form, "<secret>")
    return text


def send_output_to(log: BinaryIO, secrets: list[str]) -> Callable[[], None]:
    """All that this process prints, from Python or from C. Gives what to call after the last of it."""
    if not secrets:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        return lambda: None
    (heard, told), target = os.pipe(), os.dup(log.fileno())

    def copy() -> None:
        with os.fdopen(heard, errors="replace") as lines:
            for line in lines:
                with suppress(OSError):  # a full disk, which the next save reports
                    os.write(target, redacted(line, secrets).encode())

    (copier := threading.Thread(target=copy, daemon=True)).start()
    os.dup2(told, 1)
    os.dup2(told, 2)
    os.close(told)

    def finish() -> None:
        with Path(os.devnull).open("wb") as nowhere:
            send_output_to(nowhere, [])
        copier.join(1)

    return finish
