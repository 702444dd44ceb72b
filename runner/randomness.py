"""The global random generators of torch, NumPy and Python, handled as one."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch


class Stream(IntEnum):
    """The first number of every seed, so that no choice of the others makes two streams meet."""

    TRAINING = 1
    VALIDATION = 2
    TEST = 3


def seed_all(*key: int) -> None:
    first, second, third = np.random.SeedSequence(key).generate_state(3).tolist()
    torch.manual_seed(first)
    np.random.seed(second)
    random.seed(third)


def get_state(device: torch.device) -> dict[str, Any]:
    name, keys, *rest = np.random.get_state()
    state = {
        "torch": torch.get_rng_state(),
        "numpy": (name, np.asarray(keys).tolist(), *rest),
        "python": random.getstate(),
    }
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_state(state: dict[str, Any], device: torch.device) -> None:
    torch.set_rng_state(state["torch"])
    np.random.set_state(state["numpy"])
    random.setstate(state["python"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)


@contextmanager
def set_aside(device: torch.device, *key: int) -> Iterator[None]:
    """Draw from `key` inside, and leave the generators as they were."""
    state = get_state(device)
    seed_all(*key)
    try:
        yield
    finally:
        set_state(state, device)
