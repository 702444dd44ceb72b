"""A CPU's counterpart of a CUDA graph: the operations that a function ran, bound to memory that stays put.

Views are taken once, when the tape is made. The kernels are those of the recording, and so are the numbers.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from worldsweep.agents.fast.activations import silu
from worldsweep.agents.fast.guards import Trace
from worldsweep.agents.fast.kernels import BINDERS
from worldsweep.agents.fast.product import biased_product, product
from worldsweep.agents.fast.threads import microbatch_number, side_by_side

aten = torch.ops.aten
# What a tape does in place of these, unless it gives None. The first argument makes tensors contiguous.
SUBSTITUTES: dict[Any, Callable[..., Tensor | None]] = {
    aten.mm.default: product,
    aten.addmm.default: biased_product,
    aten.silu.default: lambda _, values: silu(values),
}
UNFILLED = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
ZEROS = {aten.zeros, aten.zeros_like, aten.new_zeros}
COPIES = {aten.clone, aten.contiguous, aten._to_copy}

_constants: WeakSet[torch.UntypedStorage] = WeakSet()


def constant(tensor: Tensor) -> Tensor:
    """Promises that it never changes, so that what follows from it alone is left off a tape."""
    _constants.add(tensor.untyped_storage())
    return tensor


@dataclass(eq=False)
class Block:
    """The memory of one result, which is free for another after its `last` step."""

    size: int
    last: int
    storage: Any = None
    constant: bool = False
    changed: bool = False  # in place


class Place:
    """Where a tensor lay in its block. It is not held, so recording takes no more memory than running."""

    def __init__(self, block: Block, tensor: Tensor) -> None:
        self.block, self.dtype, self.conjugate = block, tensor.dtype, tensor.is_conj()
        self.geometry = tensor.storage_offset(), tensor.shape, tensor.stride()

    def tensor(self) -> Tensor:
        tensor = torch.empty(0, dtype=self.dtype).set_(self.block.storage, *self.geometry)
        return tensor.conj() if self.conjugate else tensor


class Step(NamedTuple):
    operation: Any
    arguments: Any
    made: list[Place | None]  # for each output
    microbatch: int | None


class Call(NamedTuple):
    """What running through Python gave."""

    result: Any
    obstacle: str | None
    record: Callable[[], tuple[Callable[[], None], Any]] | None  # gives a function and the outputs it fills


class Inspector(TorchDispatchMode):
    """Notes the first operation that no recording could repeat."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self.obstacle: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch imports it, which takes over a second

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        trace, traits = self.trace, _traits(operation)
        paused, trace.paused = trace.paused, True
        try:
            if traits.may_wait and waits_for_values(operation, args):
                self.obstacle = self.obstacle or f"depends on a tensor's values ({operation})"
            elif operation is aten.lift_fresh.default and args[0].ndim:
                # torch reads any tensors among its items, and shows that to no mode.
                self.obstacle = self.obstacle or "makes a tensor from a list or an array"
            return self.run(operation, traits, args, kwargs or {})
        finally:
            trace.paused = paused

    def run(self, operation: Any, traits: "Traits", args: Any, kwargs: Any) -> Any:
        return operation._op(*args, **kwargs)


class Recorder(Inspector):
    """Unless it `keeps` the steps, it only has them take the paths that they would take on a tape."""

    def __init__(self, trace: Trace, keeps: bool) -> None:
        super().__init__(trace)
        self.keeps = keeps
        self.blocks: WeakKeyDictionary[torch.UntypedStorage, Block] = WeakKeyDictionary()
        self.steps: list[Step] = []
        self.copies: dict[object, Tensor] = {}

    def run(self, operation: Any, traits: "Traits", args: Any, kwargs: Any) -> Any:
        if operation is aten.lift_fresh.default and not args[0].ndim:
            operation = aten.clone.default  # or else what is added to it would pile up from call to call
        if traits.substitute and not kwargs:
            with self:
                if (result := traits.substitute(self._contiguous, *args)) is not None:
                    return result
        result = operation._op(*args, **kwargs)
        if self.keeps and not traits.reshapes and not self.obstacle:
            self._note(operation, args, kwargs, result if isinstance(result, tuple | list) else [result])
        return result

    def _note(self, operation: Any, args: Any, kwargs: Any, outputs: Any) -> None:
        # By storage and not by schema, which calls some copies views and some views copies.
        given = [tensor.untyped_storage() for tensor in _found(Tensor, (args, kwargs))]
        made: list[Place | None] = [None] * len(outputs)
        for number, output in enumerate(outputs):
            if isinstance(output, Tensor) and (storage := output.untyped_storage()) not in given:
                made[number] = Place(self.blocks.setdefault(storage, Block(storage.nbytes(), 0)), output)
        if any(made) or _traits(operation).writes:
            args, kwargs = self._placed((args, kwargs))
            for number, name in _traits(operation).writes:
                for block in _blocks(args[number] if number < len(args) else kwargs.get(name)):
                    block.changed = True
                    if block.storage is not None and block.storage.nbytes():
                        self.copies.clear()
            self.steps.append(Step(operation, (args, kwargs), made, microbatch_number.get()))

    def _contiguous(self, tensor: Tensor) -> Tensor:
        """A weight that a recurrence uses again and again is copied once."""
        if not self.keeps or tensor.is_contiguous() or tensor.untyped_storage() in self.blocks:
            return tensor.contiguous()
        key = tensor.data_ptr(), tensor.shape, tensor.stride(), microbatch_number.get()
        if key not in self.copies:
            self.copies[key] = tensor.contiguous()
        return self.copies[key]

    def _placed(self, values: Any) -> Any:
        def place(tensor: Tensor) -> Place:
            storage = tensor.untyped_storage()
            block = self.blocks.get(storage) or Block(0, 0, storage, storage in _constants)  # or from before
            block.last = len(self.steps)
            return Place(block, tensor)

        return _mapped(Tensor, place, values)

    def tape(self, result: Any, threads: int) -> tuple[Callable[[], None], Any]:
        """A function that does it all again, and `result` as the tensors that this fills."""
        leaves, layout = tree_flatten(result)
        leaves = self._placed(leaves)
        stages: list[list[Callable[[], None]]] = []
        free: defaultdict[tuple[int, int], list[Any]] = defaultdict(list)  # by thread and size
        ending: defaultdict[int, list[tuple[Block, int, int]]] = defaultdict(
            list
        )  # with its stage and thread
        for alone, steps in groupby(enumerate(self.steps), lambda step: step[1].microbatch is None):
            stage: defaultdict[int, list[Callable[[], Any]]] = defaultdict(list)
            for number, (operation, arguments, made, microbatch) in steps:
                thread = (microbatch or 0) % threads
                if _is_constant(operation, arguments, made):
                    for block in _blocks(made):
                        block.storage, block.constant = torch.UntypedStorage(block.size), True
                    _bound(operation, arguments, made)()
                    continue
                for block in _blocks(made):
                    spare = free[thread, block.size]  # the latest to be freed is likeliest to be in the cache
                    block.storage = spare.pop() if spare else torch.UntypedStorage(block.size)
                    ending[block.last].append((block, len(stages), thread))
                if operation.overloadpacket not in UNFILLED:
                    stage[thread].append(_bound(operation, arguments, made))
                for block, its_stage, its_thread in ending.pop(number, []):
                    if alone or its_stage == len(stages):  # or else another thread may still be reading it
                        free[its_thread, block.size].append(block.storage)
            stages.append([partial(_play, calls) for calls in stage.values() or [[]]])

        def play() -> None:
            for stage in stages:
                side_by_side(stage)

        return play, tree_unflatten(_mapped(Place, Place.tensor, leaves), layout)


@torch.inference_mode()
def _play(calls: list[Callable[[], Any]]) -> None:
    for call in calls:
        call()


def waits_for_values(operation: Any, arguments: Any) -> bool:
    """Whether its result is a Python number, or has a shape that depends on the data. A GPU would stall."""
    if operation.overloadpacket in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    return bool(WAITING & set(operation.tags))


class Traits(NamedTuple):
    may_wait: bool
    reshapes: bool  # in place, which the places of later steps show
    writes: list[tuple[int, str]]  # the arguments that it changes
    substitute: Callable[..., Tensor | None] | None


@cache
def _traits(operation: Any) -> Traits:
    return Traits(
        operation.overloadpacket in INDEXING or bool(WAITING & set(operation.tags)),
        torch.Tag.inplace_view in operation.tags,
        [(number, each.name) for number, each in enumerate(operation._schema.arguments) if each.is_write],
        SUBSTITUTES.get(operation),
    )


def _mapped(kind: type, function: Callable[[Any], Any], values: Any) -> Any:
    """For an operation's arguments. With torch's pytree, recording takes three times as long."""
    if isinstance(values, tuple | list):
        return [_mapped(kind, function, value) for value in values]
    if isinstance(values, dict):
        return {key: _mapped(kind, function, value) for key, value in values.items()}
    return function(values) if isinstance(values, kind) else values


def _found(kind: type, values: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(kind, found.append, values)
    return found


def _blocks(places: Any) -> list[Block]:
    return list({place.block: None for place in _found(Place, places)})


def _is_constant(operation: Any, arguments: Any, made: list[Place | None]) -> bool:
    if operation._schema.is_mutable or torch.Tag.nondeterministic_seeded in operation.tags:
        return False
    return all(block.constant for block in _blocks(arguments)) and not any(
        block.changed for block in _blocks(made)
    )


def _bound(operation: Any, arguments: Any, made: list[Place | None]) -> Callable[[], Any]:
    (args, kwargs), outputs = _mapped(Place, Place.tensor, (arguments, made))
    if operation in BINDERS:
        return BINDERS[operation](*args)
    if all(output is None for output in outputs):
        return partial(operation._op, *args, **kwargs)
    if operation.overloadpacket in COPIES:
        return partial(Tensor.copy_, outputs[0], args[0])
    if operation is aten.relu.default:
        return partial(aten.clamp_min.out._op, args[0], 0, out=outputs[0])
    if operation.overloadpacket in ZEROS:
        return outputs[0].zero_
    if all(output is not None for output in outputs) and (writing := _writing_variant(operation)):
        variant, names = writing
        return partial(variant._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    def run_and_copy() -> None:
        found = operation._op(*args, **kwargs)
        for output, value in zip(outputs, [found] if isinstance(found, Tensor) else found, strict=True):
            if output is not None:
                output.copy_(value)

    return run_and_copy


@cache
def _writing_variant(operation: Any) -> tuple[Any, list[str]] | None:
    """The overload that writes into given tensors, with their names. Those that torch generates only copy."""
    wanted = [(argument.name, argument.type) for argument in operation._schema.arguments]
    for name in operation.overloadpacket.overloads():
        variant = getattr(operation.overloadpacket, name)
        arguments = variant._schema.arguments
        outputs = [argument.name for argument in arguments if argument.is_out]
        inputs = [(argument.name, argument.type) for argument in arguments if not argument.is_out]
        if outputs and inputs == wanted and torch.Tag.generated not in variant.tags:
            return variant, outputs
    return None
