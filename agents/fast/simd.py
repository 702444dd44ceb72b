"""Vectors of float32 for Numba, whose own vectoriser gives up on loops as short as a head or an object.

LLVM splits them to fit the processor. Pointers are not checked, and do not keep their arrays alive.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # whose functions are called without their first argument
POINTER = types.CPointer(types.float32)
INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def _made_by(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: build(builder, *values)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{values[-1].type.count}f32")
    return builder.call(function, values, **options)


def _address(builder: Any, start: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(start, [index]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def vectors_of(lanes: int) -> tuple[Any, Any]:
    """`load(pointer, index)`, and `splat(number)`, which puts it in every lane."""

    def spread(builder: Any, number: Any) -> Any:
        blank = ir.VectorType(ir.FloatType(), lanes)(None)
        first = builder.insert_element(blank, number, INT(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(INT, lanes)(None))

    def read(builder: Any, start: Any, index: Any) -> Any:
        return builder.load(_address(builder, start, index, lanes), align=4)

    load = intrinsic(lambda _, start, index: (Vector(lanes)(POINTER, types.intp), _made_by(read)))
    return load, intrinsic(lambda _, number: (Vector(lanes)(types.float32), _made_by(spread)))


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return POINTER(array), build


@intrinsic
def registers(_: Any, shape: Any, like: Any) -> Any:
    """Room for a vector `like` that one for each item of the tuple `shape`."""

    def build(builder: Any, _: Any, like: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(like.type, len(shape)))
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return POINTER(shape, like), _made_by(build)


@intrinsic
def shifted(_: Any, start: Any, by: Any) -> Any:
    return POINTER(POINTER, types.intp), _made_by(lambda builder, start, by: builder.gep(start, [by]))


@intrinsic
def store(_: Any, start: Any, index: Any, vector: Any) -> Any:
    def write(builder: Any, start: Any, index: Any, vector: Any) -> None:
        builder.store(vector, _address(builder, start, index, vector.type.count), align=4)

    return types.void(POINTER, types.intp, vector), _made_by(write)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return a(a, b, c), _made_by(lambda builder, *abc: _call(builder, "llvm.fmuladd", abc[0].type, *abc))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """b where either is NaN."""
    return a(a, b), _made_by(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def add_up(builder: Any, vector: Any) -> Any:
        zero = ir.FloatType()(-0.0)
        return _call(builder, "llvm.vector.reduce.fadd", zero.type, zero, vector, fastmath=["reassoc"])

    return types.float32(vector), _made_by(add_up)


@intrinsic
def as_exponent(_: Any, vector: Any) -> Any:
    """The floats whose exponent bits are the lowest bits of these."""

    def shift(builder: Any, vector: Any) -> Any:
        whole = ir.VectorType(INT, vector.type.count)
        return builder.bitcast(builder.shl(builder.bitcast(vector, whole), whole(23)), vector.type)

    return vector(vector), _made_by(shift)


def _define(symbol: Any, instruction: str) -> None:
    build = _made_by(lambda builder, a, b: getattr(builder, instruction)(a, b))
    apply = intrinsic(lambda _, a, b: (a(a, b), build))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
