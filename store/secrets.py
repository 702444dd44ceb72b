"""Secrets among the settings. A config holds only the name of the environment variable that has one."""

import re
from collections.abc import Callable, Mapping
from typing import Any

MASK = "secret"
REFERENCE = re.compile(r"\$\{oc\.env:(\w+)\}")
NUMBER_REFERENCE = re.compile(r"\$\{oc\.decode:\$\{oc\.env:(\w+)\}\}")

_CREDENTIAL = re.compile(
    r"((api|access|secret|private|licen[cs]e|auth|client|app|account|subscription|wandb)_?key"
    r"|password|passwd|passphrase|(^|_)(secret|credentials?|authorization|pwd))$"
)
_TOKEN = re.compile(r"(^|_|api|auth|access)token$")
_VOCABULARY = re.compile(
    r"(^|_)(pad|eos|bos|cls|class|sep|unk|mask|start|end|stop|pool|pooling|readout|action|state)_token$"
)


def is_secret(name: object, value: Any) -> bool:
    """By its name. A switch is no secret, and nor is a token in a language model's sense."""
    words = re.sub(r"[-. ]|(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        return False
    is_token = isinstance(value, str) and _TOKEN.search(words) and not _VOCABULARY.search(words)
    return bool(
        is_token or (_CREDENTIAL.search(words) and not (words == "secret" and isinstance(value, int)))
    )


def map_leaves(values: Any, function: Callable[[str, Any], Any], key: str = "") -> Any:
    """`function` is given each value with its dotted key. The items of a list have the list's."""
    if isinstance(values, Mapping):
        prefix = f"{key}." if key else ""
        return {name: map_leaves(value, function, f"{prefix}{name}") for name, value in values.items()}
    if isinstance(values, list):
        return [map_leaves(value, function, key) for value in values]
    return function(key, values)


def masked(values: Any) -> Any:
    """With the same word for every secret, since a secret is no part of a condition."""

    def mask(key: str, value: Any) -> Any:
        if is_secret(key.rpartition(".")[2], value):
            return MASK
        return REFERENCE.sub(MASK, value) if isinstance(value, str) else value

    return map_leaves(values, mask)


def keys_of_secrets(values: Any) -> list[str]:
    """Those whose values are references, or hold one."""
    found: dict[str, None] = {}
    map_leaves(values, lambda key, value: REFERENCE.search(str(value)) and found.setdefault(key))
    return list(found)
