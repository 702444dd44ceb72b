"""Finding an agent's parameters that nothing would train."""

import logging
from types import ModuleType

import torch
from torch import Tensor, nn

from worldsweep.agents.base import Learner
from worldsweep.agents.common.optimiser import Optimiser
from worldsweep.store.errors import UserError

log = logging.getLogger(__name__)

MOST_OBJECTS, MOST_NAMED = 100_000, 6


def check_parameters(agent: Learner, label: str) -> None:
    """The agent first takes in those that it can."""
    agent.adopt(list(_untrained(agent)[0].values()))
    untrained, optimisers = _untrained(agent)
    if not untrained or not optimisers:
        return
    modules = list(dict.fromkeys(name.rpartition(".")[0] or name for name in untrained))
    names = ", ".join(modules[:MOST_NAMED]) + " and more" * (len(modules) > MOST_NAMED)
    if any(isinstance(each, Optimiser) for each in optimisers):
        raise UserError(
            f"{label}: no optimiser holds the parameters of {names}, so they would never be trained. Make "
            "them part of the world model, or give them an optimiser. If they are meant to stay as they "
            "are, call requires_grad_(False) on them"
        )
    # Libraries keep target networks that they never mark.
    log.warning("%s: no optimiser holds the parameters of %s, so no gradient trains them.", label, names)


def _untrained(agent: Learner) -> tuple[dict[str, Tensor], list[object]]:
    """By their shortest names; and the optimisers."""
    parameters: dict[str, Tensor] = {}
    optimisers: list[object] = []
    held: set[int] = set()
    waiting: list[tuple[str, object]] = [*vars(agent).items()]
    seen = {id(agent), id(agent.context)}
    for name, value in waiting:
        if id(value) in seen or isinstance(value, type | ModuleType) or len(waiting) > MOST_OBJECTS:
            continue
        seen.add(id(value))
        if isinstance(value, nn.Parameter) and value.requires_grad:
            parameters[name] = value
        elif isinstance(value, Optimiser):
            optimisers.append(value)
            held.update(map(id, value.algorithm.parameters))
        elif isinstance(value, torch.optim.Optimizer):
            optimisers.append(value)
            held.update(id(each) for group in value.param_groups for each in group["params"])
        elif isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [(f"{name}.{key}", each) for key, each in items if not isinstance(each, int | float)]
        elif isinstance(scope := getattr(value, "__dict__", None), dict):
            own = scope | scope["_parameters"] | scope["_modules"] if isinstance(value, nn.Module) else scope
            waiting += [
                (f"{name}.{key}", each) for key, each in own.items() if key not in ("_parameters", "_modules")
            ]
    return {name: each for name, each in parameters.items() if id(each) not in held}, optimisers
