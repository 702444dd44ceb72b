"""Replacing the secrets in a composed config by references to environment variables."""

import json
import os
import re
from typing import Any

from worldsweep.runner.secrecy import SHORTEST
from worldsweep.store.config import PARTS
from worldsweep.store.errors import UserError
from worldsweep.store.secrets import REFERENCE, is_secret, keys_of_secrets, map_leaves

VARIABLE = re.compile(r"\$\{oc\.env:\s*(\w+)")

_held: dict[str, str] = {}  # the variables that this process has set, for secrets that came from none


def conceal(values: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """`values` are resolved, and `written` are not."""
    named = {name for name in VARIABLE.findall(repr(written)) if name in os.environ}
    variables = {os.environ[name]: name for name in sorted(named) if _holds_a_secret(name)}
    in_variable = {os.environ[name]: name for name in sorted(named)}
    literal: dict[str, bool] = {}

    def survey(key: str, value: Any) -> None:
        literal[key] = literal.get(key, True) and "${" not in str(value)

    def whole(key: str, value: Any) -> Any:
        if key.partition(".")[0] not in (*PARTS, "eval") or not is_secret(key.rpartition(".")[2], value):
            return value
        if REFERENCE.search(str(value)):
            return value
        name = variables.setdefault(str(value), in_variable.get(str(value)) or _hold(key, str(value)))
        return f"${{oc.env:{name}}}" if isinstance(value, str) else f"${{oc.decode:${{oc.env:{name}}}}}"

    def within(key: str, value: Any) -> Any:
        """As in an address that is made from a key."""
        if isinstance(value, str) and not literal.get(key) and not REFERENCE.search(value):
            for secret in sorted(filter(None, variables), key=len, reverse=True):
                if secret in value and (len(secret) >= SHORTEST or secret == value):
                    value = value.replace(secret, f"${{oc.env:{variables[secret]}}}")
        return value

    map_leaves(written, survey)
    return map_leaves(map_leaves(values, whole), within)


def concealed_overrides(overrides: list[str], values: dict[str, Any]) -> list[str]:
    """Those that set a secret are written again from the concealed `values`."""
    secret_keys = keys_of_secrets(values)

    def rewritten(override: str) -> str:
        start = override.partition("=")[0]
        key, value = start.lstrip("+~"), values
        if not any(f"{each}.".startswith(f"{key}.") for each in secret_keys) or key in PARTS:
            return override
        for part in key.split("."):
            value = value.get(part, value)
        return f"{start}={json.dumps(value)}"

    return [rewritten(each) for each in overrides]


def _holds_a_secret(variable: str) -> bool:
    """SIM_KEY does, but OBSERVATION_KEY=image does not."""
    value = os.environ[variable]
    looks_random = len(value) >= 24 or (len(value) >= 8 and re.search(r"\d", value))
    return is_secret(variable, value) or bool(variable.upper().endswith("_KEY") and looks_random)


def _hold(key: str, secret: str) -> str:
    """Workers and SLURM jobs inherit it."""
    name = "WORLDSWEEP_" + re.sub(r"\W", "_", key, flags=re.ASCII).upper()
    if _held.setdefault(name, secret) != secret:
        raise UserError(
            f"{key} is named like a secret, so it is no part of a condition, and a sweep cannot vary it. "
            "If it is no secret, give it another name"
        )
    os.environ[name] = secret
    return name
