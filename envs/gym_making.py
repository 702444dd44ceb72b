"""Making a Gymnasium environment, and finding out what it does not declare."""

import copy
import importlib
import math
from importlib.metadata import entry_points
from typing import Any

import gymnasium

Env = gymnasium.Env[Any, Any]

REGISTRARS = {"ALE": "ale_py", "dm_control": "shimmy"}  # modules, by the namespace that they register


def register(name: str) -> None:
    """Gymnasium no longer loads the plugins with which packages such as MinAtar register themselves."""
    namespace, slash, _ = (plain := name.rpartition(":")[2]).partition("/")
    if not slash or plain in gymnasium.registry:
        return
    for plugin in entry_points(group="gymnasium.envs", name=namespace):
        plugin.load()()
    if namespace in REGISTRARS:
        importlib.import_module(REGISTRARS[namespace])


def make(name: str, keywords: dict[str, Any]) -> Env:
    """Each copy has keywords of its own, which its constructor may change."""
    return gymnasium.make(name, **copy.deepcopy(keywords) | {"disable_env_checker": True})


def declared_limit(env: Env) -> int | None:
    """As registered, or as a MiniGrid keeps it."""
    own = (env.spec and env.spec.max_episode_steps) or getattr(env.unwrapped, "max_steps", None)
    return own if isinstance(own, int) else None


def inner_limit(env: Env) -> int | None:
    """The steps after which Atari or DeepMind Control ends an episode by itself."""
    keywords = env.spec.kwargs if env.spec else {}
    if frames := keywords.get("max_num_frames_per_episode"):
        skip = keywords.get("frameskip", 1)
        return -(-int(frames) // int(skip if isinstance(skip, int) else min(skip)))
    steps = getattr(getattr(env.unwrapped, "_env", None), "_step_limit", None)
    return math.ceil(steps) if steps and math.isfinite(steps) else None


def modules_of(env: Env) -> list[str]:
    """Of its class, of its wrappers, and of whatever made it."""
    found, maker = [type(env).__module__], env.spec and env.spec.entry_point
    if maker:
        maker = getattr(maker, "func", maker)
        found.append(maker.partition(":")[0] if isinstance(maker, str) else maker.__module__)
    while isinstance(env, gymnasium.Wrapper):
        found.append(type(env := env.env).__module__)
    return found


def cause(error: Exception) -> str:
    """Without the keywords that Gymnasium adds."""
    return str(error).partition(" was raised from the environment creator")[0] or repr(error)
