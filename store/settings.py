"""Which settings make a condition, and when two of them differ."""

from collections.abc import Iterator, Mapping
from typing import Any

from worldsweep.store.secrets import masked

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
    """The keys that both have, with different values. A key that a release adds is no difference."""
    return [key for key in one if key in other and not same(one[key], other[key])]
