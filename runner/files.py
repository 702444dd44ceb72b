"""The stored format's version, and writing a file so that a crash cannot leave half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from worldsweep.runner.config import UserError

FORMAT = 1


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this worldsweep reads format {FORMAT}: upgrade it")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file keeps its old content until the new is whole and on disk."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
