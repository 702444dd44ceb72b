"""Putting an agent on the fast path. With `fast=false` nothing of `agents.fast` is imported."""

import importlib
import logging
from dataclasses import replace
from functools import partial
from types import ModuleType

from pydantic import BaseModel

from worldsweep.agents.base import Agent, Compute
from worldsweep.agents.common.hooks import targets_in
from worldsweep.runner import stock

log = logging.getLogger(__name__)

FAST_PATHS = {
    "worldsweep.agents.planet.agent": "worldsweep.agents.fast.planet",
    "worldsweep.agents.sets.agent": "worldsweep.agents.fast.sets",
    "worldsweep.agents.tdmpc2.agent": "worldsweep.agents.fast.tdmpc2",
}


class Acceleration:
    """The fast path of one class of agent with these settings."""

    def __init__(self, kind: type[Agent], settings: BaseModel, compute: Compute, label: str) -> None:
        self.compute, self.label = compute, label
        self.module: ModuleType | None = None
        self.departure: str | None = None  # from our released code
        self.all_ours = False
        if not compute.fast:
            return
        name = next(
            (FAST_PATHS[each.__module__] for each in kind.__mro__ if each.__module__ in FAST_PATHS), None
        )
        try:
            self.module = importlib.import_module(name) if name else None
            self.compute = replace(compute, recorder=partial(_recorded, compute))
        except (
            ImportError,
            AttributeError,
            OSError,
        ) as error:
            log.warning("%s runs in plain torch, because the fast path cannot be loaded: %r", label, error)
            self.compute = replace(compute, bfloat16=False)
        if self.module:
            own_model = getattr(settings, "own_model", None)
            self.departure = stock.departure(kind) or (own_model and f"{own_model} is a model of your own")
            self.all_ours = not self.departure and not any(targets_in(settings))

    @property
    def torch_threads(self) -> int:
        """Our agents split their batches among a CPU's threads, so torch must not split each operation."""
        return 1 if self.all_ours and self.compute.device.type == "cpu" else self.compute.threads

    def apply(self, agent: Agent) -> None:
        if not self.module:
            return
        from worldsweep.agents.fast.wrapping import FastPath

        if self.departure:
            log.warning(
                "%s is slower than our own agents, because %s. It runs every layer as it is written, "
                "without the shortcuts that stand in for released code.",
                self.label,
                self.departure,
            )
        self.module.accelerate(agent, FastPath(self.compute, not self.departure, self.all_ours))

    def compile_kernels(self, agent: Agent) -> None:
        """Fills Numba's cache, once before a local sweep. The agent is then thrown away."""
        if self.module and not self.departure:
            self.module.compile_kernels(agent)


def _recorded(compute: Compute, function: object) -> object:
    from worldsweep.agents.fast.recording import Recorded

    return Recorded(function, compute.device)  # type: ignore[arg-type]
