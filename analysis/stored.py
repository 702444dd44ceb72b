"""The JSON files that a sweep leaves in a study for its report."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from worldsweep.analysis.results import ReportError

FORMAT = 1
Kind = TypeVar("Kind", bound="Stored")


class Stored(BaseModel, frozen=True):
    format: int = FORMAT


def read_stored(kind: type[Kind], path: Path, command: str) -> Kind | None:
    """`command` is what made the file."""
    if not path.exists():
        return None
    try:
        if (found := Stored.model_validate_json(content := path.read_bytes()).format) != FORMAT:
            raise ReportError(
                f"{path} has format {found}, and this worldsweep reads format {FORMAT}: upgrade it"
            )
        return kind.model_validate_json(content)
    except ValidationError:
        raise ReportError(f"{path} is damaged. Delete it, and run {command} again") from None
