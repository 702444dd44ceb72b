"""Build each config's parts, to find what cannot work before any run starts. This runs in a worker."""

import joblib
import torch

from worldsweep.agents.base import Compute
from worldsweep.runner import hardware
from worldsweep.runner.config import RunConfig
from worldsweep.runner.fingerprint import Fingerprint, fingerprint
from worldsweep.runner.parts import Parts


def check(config: RunConfig) -> tuple[RunConfig, Fingerprint, int]:
    """The complete config, the hash of its code, and how many GPUs it may choose among."""
    gpus = hardware.gpus_for(config)
    hardware.choose(config, 0 if gpus else None)
    parts = Parts(config, Compute(torch.device("cpu"), config.fast))
    return parts.complete(config), fingerprint(part.cls.__module__ for part in parts.parts.values()), gpus


def cores() -> int:
    """As limited by this process's affinity and its container's quota."""
    return joblib.cpu_count()
