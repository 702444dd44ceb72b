"""Making a Gymnasium environment, and finding out what it does not declare."""

import copy
import importlib
import math
import pkgutil
from importlib.metadata import entry_points
from typing import Any

import gymnasium

from worldsweep.envs.base import Unsuited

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


def wrapper_of(entry: Any) -> tuple[Any, dict[str, Any]]:
    """The class or function that an entry of `env.wrappers` names, and its options."""
    options = copy.deepcopy(entry) if isinstance(entry, dict) else {"_target_": entry}
    name = options.pop("_target_")
    try:
        return pkgutil.resolve_name(name), options
    except Exception as error:  # a user's module can raise anything
        hint = f". Did you mean gymnasium.wrappers.{name}?" * (name in gymnasium.wrappers.__all__)
        raise Unsuited(f"env.wrappers: cannot import {name}: {error}{hint}") from None


def wrapped(env: Env, entries: list[Any]) -> Env:
    for wrapper, options in map(wrapper_of, entries):
        name = getattr(wrapper, "__name__", wrapper)
        try:
            env = wrapper(env, **options)
        except Exception as error:
            raise Unsuited(f"env.wrappers: {name} cannot wrap it: {str(error) or repr(error)}") from None
        if not isinstance(env, gymnasium.Env):
            raise Unsuited(f"env.wrappers: {name} must give a Gymnasium environment, and gave {env!r:.80}")
    return env


def observation_wrappers(env: Env, bare: Env) -> list[str]:
    """The names of those around `bare` that change its observations."""
    found = []
    while env is not bare and isinstance(env, gymnasium.Wrapper):
        if (
            isinstance(env, gymnasium.ObservationWrapper)
            or env.observation_space != env.env.observation_space
        ):
            found.append(type(env).__name__)
        env = env.env
    return found


def declared_limit(env: Env) -> int | None:
    """As registered, or in an attribute as a MiniGrid has it."""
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
