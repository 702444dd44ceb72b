"""The Hydra configs, and the one resolver that they use."""

from typing import Any

from omegaconf import OmegaConf


def _when(value: Any, expected: Any, then: Any, otherwise: Any) -> Any:
    """${when:value,expected,then,otherwise}. `expected` may be a list of values."""
    return then if value in (expected if isinstance(expected, list) else [expected]) else otherwise


OmegaConf.register_new_resolver("when", _when, replace=True)
