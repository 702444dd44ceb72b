"""Which settings make a condition, when two of them differ, and what a condition's folder is called."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from worldsweep.store.secrets import masked

MAX_LENGTH = 120  # of a name
OWN_CLASS = re.compile(r"agent\..+\._target_")
NOT_CONDITION = frozenset(
    {"seed", "study", "root", "device", "cluster", "wandb", "eval", "code", "log_every", "checkpoint_every"}
)


def is_one_value(key: object) -> bool:
    """Keyword arguments are, since a key that is absent there is a difference."""
    return str(key).endswith("kwargs")


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and not is_one_value(key):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes`, at any depth."""
    return dict(values) | {
        key: merged(values[key], value)
        if isinstance(value, Mapping) and isinstance(values.get(key), Mapping)
        else value
        for key, value in changes.items()
    }


def condition_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that make a condition what it is, by dotted key."""
    return dict(flatten(masked({key: value for key, value in config.items() if key not in NOT_CONDITION})))


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, this takes NaN for NaN, and does not take true for 1."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and (
        one == other or (one != one and other != other)
    )


def differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The keys with different values.

    One that only one side has may have been added by a release. That is no difference, unless it places the
    run in a suite, or names or sets up a user's class within the agent.
    """
    changed = [key for key in one if key in other and not same(one[key], other[key])]
    if not (unshared := one.keys() ^ other.keys()):
        return changed
    both = {**one, **other}
    own = (
        "suite.",
        *(key.removesuffix("_target_") for key in both if both[key] and OWN_CLASS.fullmatch(key)),
    )
    return changed + [
        key for key in both if key in unshared and key.startswith(own) and both[key] is not None
    ]


def condition_name(choices: list[str], changes: Mapping[str, Any]) -> str:
    """Readable and safe in any file system. Where that loses something, a hash makes up for it."""
    exact = "-".join([*choices, *(f"{key}={_text(value)}" for key, value in sorted(changes.items()))])
    safe = re.sub(r"[^a-z0-9_.=+-]+", "_", exact.lower()).lstrip("._-")
    return safe if safe == exact and len(safe) <= MAX_LENGTH else with_hash(safe, exact)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True).removesuffix(".0")


def with_hash(name: str, content: str) -> str:
    return f"{name[: MAX_LENGTH - 9]}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
