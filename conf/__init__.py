"""The Hydra configs, and the one resolver that they use."""

from omegaconf import OmegaConf

# ${when:value,expected,then,otherwise}
OmegaConf.register_new_resolver(
    "when", lambda value, expected, then, otherwise: then if value == expected else otherwise, replace=True
)
