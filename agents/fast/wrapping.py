"""The ways in which an agent that has been built is made faster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from worldsweep.agents.base import Compute
from worldsweep.agents.common.optimiser import Optimiser, Outputs
from worldsweep.agents.fast.recording import Recorded
from worldsweep.agents.fast.threads import in_microbatches


@dataclass(frozen=True)
class FastPath:
    """How much the fast path may assume of an agent's code."""

    compute: Compute
    shortcuts: bool  # the agent's own code is as released, so that other code may stand in for it
    all_ours: bool  # and it has no component or loss of a user's, so that no row depends on another

    @property
    def on_cpu(self) -> bool:
        return self.compute.device.type == "cpu"

    @property
    def threads(self) -> int:
        """That play microbatches side by side. Otherwise torch splits each operation among them."""
        return self.compute.threads if self.all_ours and self.on_cpu else 1

    def recorded(
        self, function: Callable[..., Any], *, ours: bool, watched: Callable[[], object] = bool
    ) -> Any:
        """A function that runs nothing but released code needs no guard."""
        return Recorded(function, self.compute.device, self.threads, not ours, watched)

    def microbatch(self, optimiser: Optimiser, count: Callable[[Any], int], dim: int = 0) -> None:
        """On a CPU, has `optimiser` split each batch into as many as `count` says of it."""
        if self.all_ours and self.on_cpu:
            split = partial(_gradient_in_microbatches, optimiser.gradient, count, self.threads, dim)
            optimiser.gradient = split  # type: ignore[method-assign]


def swap_modules(module: nn.Module, stand_ins: Mapping[type, type]) -> None:
    """Turns each module of exactly one of those classes into its stand-in. A user's are left whole."""
    if type(module).__module__.startswith(("worldsweep.", "torch.")):
        module.__class__ = stand_ins.get(type(module), type(module))
        for child in module.children():
            swap_modules(child, stand_ins)


def in_bfloat16(device: torch.device, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    with torch.autocast(device.type, torch.bfloat16):
        return function(*arguments).float()


def _gradient_in_microbatches(
    gradient: Callable[..., tuple[Tensor, Outputs]],
    count: Callable[[Any], int],
    threads: int,
    dim: int,
    loss_function: Callable[..., Outputs],
    *batch: Any,
) -> tuple[Tensor, Outputs]:
    if (number := count(batch[0])) <= 1:
        return gradient(loss_function, *batch)

    def weighted(*microbatch: Any) -> Outputs:
        share = tree_leaves(microbatch)[0].shape[dim] / tree_leaves(batch)[0].shape[dim]
        return {
            name: each if each.ndim else share * each for name, each in loss_function(*microbatch).items()
        }

    results = in_microbatches(partial(gradient, weighted), number, threads, *batch, dim=dim)
    gradients, outputs = zip(*results, strict=True)
    columns = {name: [each[name] for each in outputs] for name in outputs[0]}
    joined = {
        name: torch.cat(parts) if parts[0].ndim else reduce(torch.add, parts)
        for name, parts in columns.items()
    }
    return reduce(torch.add, gradients), joined
