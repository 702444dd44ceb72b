"""Stored configs in today's terms. A setting that a run predates gets the value that it ran with."""

from typing import Any

from worldsweep.store.settings import merged

GYM_KEYS = {"id", "kwargs", "pixels", "horizon", "view"}  # by which a subclass of Gym is known too


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    env = config.get("env")
    if isinstance(env, dict) and env.keys() >= GYM_KEYS and "seed_bits" not in env:
        as_in_0_4 = {"seed_bits": 63, "cut_at": 1000, "own_limit": False, "flatten": True, "mission": False}
        return merged(config, {"env": as_in_0_4})
    return config
