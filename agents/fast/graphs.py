"""CUDA graphs, each of which is checked against plain torch when it is made."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from worldsweep.agents.fast.guards import Trace, Unrecordable
from worldsweep.agents.fast.tape import Call, Inspector, Traits

# A GPU adds in any order, so two runs agree only nearly. Both are shares of a tensor's norm.
OF_CHANGE, OF_VALUE = 0.05, 1e-5

_immortal: list[torch.cuda.CUDAGraph] = []
"""Destroying any graph frees cuBLAS's workspace, which the others still use (pytorch/pytorch#193402)."""


class Undo(Inspector):
    """Keeps a copy of each tensor from before the call that the call changes."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.made: WeakSet[torch.UntypedStorage] = WeakSet()
        self.before: dict[torch.UntypedStorage, tuple[Tensor, Tensor]] = {}  # all its memory, and the copy

    def run(self, operation: Any, traits: Traits, args: Any, kwargs: Any) -> Any:
        for number, name in traits.writes:
            for tensor in _tensors(args[number] if number < len(args) else kwargs.get(name)):
                if (storage := tensor.untyped_storage()) not in self.made and storage not in self.before:
                    whole = tensor.new_empty(0).set_(storage)
                    self.before[storage] = whole, whole.clone()
        given = [tensor.untyped_storage() for tensor in _tensors((args, kwargs))]
        result = super().run(operation, traits, args, kwargs)
        self.made.update(own for tensor in _tensors(result) if (own := tensor.untyped_storage()) not in given)
        return result


class Graphs:
    """Makes the graphs of one function for one signature. Only the latest is played, so they share memory."""

    def __init__(self) -> None:
        self.pool: Any = None

    def __call__(self, call: Callable[[], Any], trace: Trace, keep: bool) -> Call:
        if not keep:
            with Inspector(trace) as inspector:
                result = call()
            return Call(result, inspector.obstacle, None)
        generator = torch.cuda.get_rng_state()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()), Undo(trace) as undo:  # as torch asks of a warm-up
            result = call()
        torch.cuda.synchronize()
        return Call(result, undo.obstacle, partial(self._checked, call, result, undo, generator))

    def _checked(
        self, call: Callable[[], Any], result: Any, undo: Undo, generator: Tensor
    ) -> tuple[Any, Any]:
        """The graph repeats the call from the state before it. Then the call's own state is put back."""
        changed = [(whole, before, whole.clone()) for whole, before in undo.before.values()]
        generator_after = torch.cuda.get_rng_state()
        try:
            graph, outputs = self._capture(call)
            torch.cuda.set_rng_state(generator)
            for whole, before, _ in changed:
                whole.copy_(before)
            graph.replay()
            pairs = zip(_tensors(outputs), _tensors(result), strict=True)
            if not all(
                _agrees(*each)
                for each in [*changed, *((got, torch.zeros_like(due), due) for got, due in pairs)]
            ):
                raise Unrecordable("gives other numbers as a CUDA graph than in plain torch")
            return graph.replay, outputs
        finally:
            torch.cuda.set_rng_state(generator_after)
            for whole, _, after in changed:
                whole.copy_(after)

    def _capture(self, call: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        _immortal.append(graph := torch.cuda.CUDAGraph())
        self.pool, collecting = self.pool or torch.cuda.graph_pool_handle(), gc.isenabled()
        gc.disable()  # freeing a user's graph would abort this capture (pytorch/pytorch#161037)
        try:
            # The outer context puts the stream back, which the inner one does not when it fails.
            with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, self.pool):
                outputs = call()
            return graph, outputs
        except RuntimeError as error:
            self.pool, scratch = None, torch.zeros(1, device=torch.accelerator.current_accelerator())
            _immortal.append(empty := torch.cuda.CUDAGraph())
            with torch.cuda.graph(
                empty
            ):  # only a capture that ends well takes the generator out of capturing
                scratch.zero_()
            raise Unrecordable(f"cannot be captured as a CUDA graph ({str(error).splitlines()[0]})") from None
        finally:
            if collecting:
                gc.enable()


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _agrees(got: Tensor, before: Tensor, due: Tensor) -> bool:
    if not due.is_floating_point():
        return bool((got != due).sum() <= OF_CHANGE * due.numel())
    got, before, due = (each.double().nan_to_num(0, 0, 0) for each in (got, before, due))
    return bool((got - due).norm() <= OF_CHANGE * (due - before).norm() + OF_VALUE * due.norm())
