"""A run's config, typed. Nothing here imports torch."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

Model = TypeVar("Model", bound=BaseModel)
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Episodes = Annotated[int, Field(ge=1, le=1_000_000)]

PARTS = ("agent", "env", "augment", "planner")
NOT_CONDITION = frozenset(
    {"seed", "study", "root", "device", "cluster", "wandb", "eval", "code", "log_every", "checkpoint_every"}
)


class UserError(Exception):
    """Something that the user can put right. Its message is shown without a traceback."""


def _folder_name(name: str) -> str:
    if not name.strip(". ") or "/" in name or "\\" in name or not name.isprintable() or len(name) > 60:
        raise ValueError("should be the name of one folder, of at most 60 characters (root= says where)")
    return name


class EvalConfig(BaseModel, frozen=True):
    episodes: Episodes
    validation_episodes: Episodes
    every: int = Field(ge=0)
    seed: Seed
    planner: dict[str, Any]
    env: dict[str, Any]
    tasks: Annotated[list[str], Field(min_length=1)] | None = None
    controls: bool = True


class ClusterConfig(BaseModel, frozen=True):
    name: Literal["local"]
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    threads: int = Field(ge=1, le=1024)
    precision: Literal["auto", "float32", "bfloat16"]


class WandbConfig(BaseModel, frozen=True):
    mode: Literal["disabled"]


class RunConfig(BaseModel, frozen=True):
    """Each of the four parts holds its `name`, its class as `_target_`, and that class's settings."""

    seed: Seed
    steps: int = Field(ge=0, le=10**10)
    study: Annotated[str, AfterValidator(_folder_name)]
    root: str = Field(min_length=1)
    device: Literal["auto", "cpu", "cuda"]
    fast: bool
    code: Literal["same", "accept", "redo"]
    recipe: str
    log_every: int = Field(ge=1)
    checkpoint_every: float = Field(ge=0)
    eval: EvalConfig
    cluster: ClusterConfig
    wandb: WandbConfig
    agent: dict[str, Any]
    env: dict[str, Any]
    augment: dict[str, Any]
    planner: dict[str, Any]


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
            model = model.model_fields[part].annotation
        return unknown("key", key, list(model.model_fields))
    if fault["type"] == "missing":
        return f"{key} is missing"
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {reason}" if isinstance(fault["input"], dict) else f"{key}={fault['input']}: {reason}"


def unknown(kind: str, name: str, choices: list[str]) -> str:
    """The message for a `name` that is none of the `choices`."""
    close = difflib.get_close_matches(name.rpartition(".")[2], choices, n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return f"there is no {kind} '{name}'.{guess} Valid choices: {', '.join(sorted(choices)) or 'none'}"


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def condition_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that make a condition what it is, by dotted key."""
    return dict(flatten({key: value for key, value in config.items() if key not in NOT_CONDITION}))


def differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The keys that both have, with different values. A key that a release adds is no difference."""
    return [key for key in one if key in other and one[key] != other[key]]
