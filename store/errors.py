"""Errors that the user can put right, and their wording."""

import difflib
import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from worldsweep.store.sources import is_installed

Model = TypeVar("Model", bound=BaseModel)


class UserError(Exception):
    """Something that the user can put right. Its message is shown without a traceback."""


class Damaged(UserError):
    """A stored file is missing, or is not what it should be."""


class Unfinished(Exception):
    """Some runs of a sweep have failed or were stopped, and the sweep has said which."""

    def __init__(self, signal: int | None) -> None:
        self.signal = signal  # that stopped them


def parse(model: type[Model], values: Mapping[str, Any], prefix: str = "") -> Model:
    """Check `values`, which stand under `prefix` in the config, and name every fault."""
    try:
        return model.model_validate(dict(values), strict=True, extra="forbid")
    except ValidationError as error:
        raise UserError("\n".join(_explain(model, fault, prefix) for fault in error.errors())) from None


def _explain(model: Any, fault: ErrorDetails, prefix: str) -> str:
    key = ".".join(str(part) for part in (prefix, *fault["loc"]) if part != "")
    if fault["type"] == "extra_forbidden":
        for part in fault["loc"][:-1]:
            if isinstance(part, str):  # and not a place in a list
                model = model.model_fields[part].annotation
            model = next((kind for kind in get_args(model) if hasattr(kind, "model_fields")), model)
        return unknown("key", key, [field.alias or name for name, field in model.model_fields.items()])
    if fault["type"] == "missing":
        return f"{key} is missing"
    key = re.sub(r"\.(bool|int|str|constrained-\w+|function-after.*|\[key\])$", "", key)  # a union's member
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return (
        f"{key}: {reason}" if isinstance(fault["input"], dict | list) else f"{key}={fault['input']}: {reason}"
    )


def unknown(kind: str, name: str, choices: list[str]) -> str:
    """The message for a `name` that is none of the `choices`."""
    close = difflib.get_close_matches(name.rpartition(".")[2], choices, n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return f"there is no {kind} '{name}'.{guess} Valid choices: {', '.join(sorted(choices)) or 'none'}"


def where_raised(error: Exception) -> str:
    """An exception in one line, with the place in the user's code that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not is_installed("", Path(each.filename)) and "<" not in each.filename]
    place = (own or frames)[-1]
    return (
        f"{type(error).__name__}: {error} (in {place.name}, {Path(place.filename).name}, line {place.lineno})"
    )


def near(path: Path) -> str:
    """As the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
