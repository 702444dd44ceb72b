"""The Hydra configs, and the resolvers that they use."""

from typing import Any

from omegaconf import OmegaConf


def _node(value: Any) -> Any:
    """`--resolve` cannot put a plain list in an interpolation's place."""
    return OmegaConf.create(value) if isinstance(value, list) else value


def _when(value: Any, expected: Any, then: Any, otherwise: Any) -> Any:
    """${when:value,expected,then,otherwise}. `expected` may be a list of values."""
    return _node(then if value in (expected if isinstance(expected, list) else [expected]) else otherwise)


def _by_recipe(tuned: Any, paper: Any, smoke: Any, *, _root_: Any) -> Any:
    return _node({"paper": paper, "smoke": smoke}.get(_root_.recipe, tuned))


def _by_env(own: Any, gym: Any, *, _root_: Any) -> Any:
    """The second value is for an environment that declares `_family_: gym`."""
    return _node(gym if _root_.env.get("_family_") == "gym" else own)


def _per_step(rate: Any, otherwise: Any, *, _root_: Any) -> Any:
    """`rate` times the run's steps. If the rate is null, or either will be refused, it is `otherwise`."""
    try:
        return max(1, round(float(rate) * float(_root_.steps)))
    except (TypeError, ValueError, OverflowError):
        return otherwise


OmegaConf.register_new_resolver("by_env", _by_env, replace=True)
OmegaConf.register_new_resolver("by_recipe", _by_recipe, replace=True)
OmegaConf.register_new_resolver("per_step", _per_step, replace=True)
OmegaConf.register_new_resolver("secret", lambda variable: f"${{oc.env:{variable}}}", replace=True)
OmegaConf.register_new_resolver("when", _when, replace=True)
