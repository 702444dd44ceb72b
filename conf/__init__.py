"""The Hydra configs, and the resolvers that they use."""

from typing import Any

from omegaconf import OmegaConf


def _when(value: Any, expected: Any, then: Any, otherwise: Any) -> Any:
    """${when:value,expected,then,otherwise}. `expected` may be a list of values."""
    return then if value in (expected if isinstance(expected, list) else [expected]) else otherwise


def _by_recipe(tuned: Any, paper: Any, smoke: Any, *, _root_: Any) -> Any:
    return {"paper": paper, "smoke": smoke}.get(_root_.recipe, tuned)


OmegaConf.register_new_resolver("by_recipe", _by_recipe, replace=True)
OmegaConf.register_new_resolver("when", _when, replace=True)
