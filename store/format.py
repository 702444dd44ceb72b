"""The version of the stored format, which every stored file or its folder carries."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from worldsweep.store.errors import Damaged, UserError

FORMAT = 2
Kind = TypeVar("Kind", bound="Stored")


def check_format(version: object, path: Path) -> None:
    """Earlier formats are read through `migrations`."""
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} has format {version}, and this worldsweep reads up to {FORMAT}: upgrade it")


class Stored(BaseModel, frozen=True):
    """One of the JSON files that a sweep leaves in a study for its report."""

    format: int = FORMAT


def read_stored(kind: type[Kind], path: Path, command: str) -> Kind | None:
    """`command` is what made the file."""
    if not path.exists():
        return None
    try:
        check_format(Stored.model_validate_json(content := path.read_bytes()).format, path)
        return kind.model_validate_json(content)
    except ValidationError:
        raise Damaged(f"{path} is damaged. Delete it, and run {command} again") from None
