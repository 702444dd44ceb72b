"""The version of the stored format."""

from pathlib import Path

from worldsweep.runner.config import UserError

FORMAT = 1


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this worldsweep reads format {FORMAT}: upgrade it")
