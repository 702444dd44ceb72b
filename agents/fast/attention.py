"""Attention with many small heads, on a CPU. A head's weights never leave the first-level cache.

Queries lie along the lanes of a vector, so the softmax over keys needs no sum across lanes.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsweep.agents.fast.activations import LANES, LOG2_E, exp2, load, splat
from worldsweep.agents.fast.kernels import ABSENT, operator
from worldsweep.agents.fast.simd import (
    fma,
    maximum,
    pointer,
    registers,
    shifted,
    store,
    total,
)
from worldsweep.envs.jit import cached_njit


@cached_njit(forceinline=True)
def _dot(numbers: Any, vectors: Any, size: int, start: Any) -> Any:
    for i in range(size):
        start = fma(splat(numbers[i]), load(vectors, i * LANES), start)
    return start


@cached_njit(forceinline=True)
def _accumulate(vectors: Any, size: int, numbers: Any, factor: Any) -> None:
    for i in range(size):
        store(vectors, i * LANES, fma(splat(numbers[i]), factor, load(vectors, i * LANES)))


@cached_njit(forceinline=True)
def _scaled(out: Any, out_step: int, lines: Any, step: int, size: int, factor: Any) -> None:
    for i in range(size):
        store(out, i * out_step, load(lines, i * step) * factor)


@cached_njit(forceinline=True)
def _dots(out: Any, down: int, lines: Any, count: int, others: Any, size: int, span: int) -> None:
    """out[i·down + j] = lines[i] · others[j], four at a time."""
    for i in range(count):
        for j in range(0, size, 4):
            a = b = c = d = splat(0)
            for lane in range(0, span, LANES):
                line, at = load(lines, i * span + lane), j * span + lane
                a, b = fma(load(others, at), line, a), fma(load(others, at + span), line, b)
                c, d = fma(load(others, at + 2 * span), line, c), fma(load(others, at + 3 * span), line, d)
            # Backwards, so that a place past the end is the last one, and is written again.
            out[i * down + min(j + 3, size - 1)] = total(d)
            out[i * down + min(j + 2, size - 1)] = total(c)
            out[i * down + min(j + 1, size - 1)] = total(b)
            out[i * down + j] = total(a)


@cached_njit(forceinline=True)
def _turn(out: Any, down: int, source: Any, along: int, count: int, size: int) -> None:
    """out[i·down + j] = source[j·along + i]."""
    for i in range(count):
        for j in range(size):
            out[i * down + j] = source[j * along + i]


@cached_njit(nogil=True)
def _attend(
    query: Any, key: Any, value: Any, bias: Any, gradient: Any, out: Any, key_out: Any, value_out: Any,
    rows: int, queries: int, keys: int, heads: int, head_shape: tuple[int, ...],
) -> float:  # fmt: skip
    """Without a `gradient`, `out` gets the result. With one, the three outputs get theirs."""
    size = len(head_shape)  # a tuple's length is known when compiling, so a head can stay in registers
    span, width, sharpness = -(-queries // LANES) * LANES, heads * size, splat(LOG2_E / math.sqrt(size))
    small, large, step = (size + 3) * span, keys * span, span if len(gradient) else LANES
    memory = np.zeros(3 * small + 2 * large + LANES, np.float32)
    asking = shifted(pointer(memory), LANES - np.int64(memory.ctypes.data) // 4 % LANES)
    wanted, found, weights = shifted(asking, small), shifted(asking, 2 * small), shifted(asking, 3 * small)
    slopes, held, sums = (
        shifted(weights, large),
        registers(head_shape, sharpness),
        registers(head_shape, sharpness),
    )

    for task in range(rows * heads):
        row, head = divmod(task, heads)
        asked_at, known_at = row * queries * width + head * size, row * keys * width + head * size
        own_keys, own_values = shifted(pointer(key), known_at), shifted(pointer(value), known_at)
        own_bias = shifted(pointer(bias), task * keys * span % max(len(bias), 1))
        _turn(asking, span, shifted(pointer(query), asked_at), width, size, queries)
        if len(gradient):
            _turn(wanted, span, shifted(pointer(gradient), asked_at), width, size, queries)
        for lane in range(0, span, LANES):
            scores, highest, summed = shifted(weights, lane % step), splat(-np.inf), splat(0)
            _scaled(held, LANES, shifted(asking, lane), span, size, sharpness)
            for k in range(keys):
                start = load(own_bias, k * span + lane) * splat(LOG2_E) if len(bias) else splat(0)
                score = _dot(shifted(own_keys, k * width), held, size, start)
                store(scores, k * step, score)
                highest = maximum(highest, score)
            for i in range(size):
                store(sums, i * LANES, splat(0))
            if not len(gradient):
                for k in range(keys):
                    weight = exp2(load(scores, k * step) - highest)
                    summed = summed + weight
                    _accumulate(sums, size, shifted(own_values, k * width), weight)
                _scaled(shifted(found, lane), span, sums, LANES, size, splat(1) / summed)
                continue

            _scaled(held, LANES, shifted(wanted, lane), span, size, splat(1))
            mean = splat(0)
            for k in range(keys):
                weight = exp2(load(scores, k * step) - highest)
                slope = _dot(shifted(own_values, k * width), held, size, splat(0))
                summed, mean = summed + weight, fma(weight, slope, mean)
                store(scores, k * step, weight)
                store(slopes, k * step + lane, slope)
            # The weights are left unnormalised, and what they will be multiplied with makes up for it.
            inverse, mean = splat(1) / summed, mean / summed
            for k in range(keys):
                slope = load(scores, k * step) * (load(slopes, k * step + lane) - mean)
                store(slopes, k * step + lane, slope)
                _accumulate(sums, size, shifted(own_keys, k * width), slope)
            _scaled(shifted(wanted, lane), span, held, LANES, size, inverse)
            inverse = inverse * splat(1 / math.sqrt(size))
            _scaled(shifted(asking, lane), span, shifted(asking, lane), span, size, inverse)
            _scaled(shifted(found, lane), span, sums, LANES, size, inverse)
        if len(gradient):
            _dots(shifted(pointer(value_out), known_at), width, weights, keys, wanted, size, span)
            _dots(shifted(pointer(key_out), known_at), width, slopes, keys, asking, size, span)
        _turn(shifted(pointer(out), asked_at), width, found, span, queries, size)
    return memory[0]  # which keeps it alive until here


def _kernel(*arguments: Any) -> None:
    _attend(*[*arguments[:-1], (0,) * arguments[-1]])


_attention = operator("attention", _kernel)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(query, key, value, bias)
        context.sizes = [*query.shape[:2], *key.shape[1:]]
        out = torch.empty_like(query)
        _attention([query, key, value, bias, ABSENT], [out, ABSENT, ABSENT], context.sizes)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        outputs = [torch.empty_like(each) for each in inputs[:3]]
        _attention([*inputs, gradient.contiguous()], outputs, context.sizes)
        return *outputs, None


def attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """`scaled_dot_product_attention` in float32, on [rows, heads, objects, size].

    `bias` is [rows or 1, heads, queries, keys], and gets no gradient.
    """
    bias = ABSENT if bias is None else functional.pad(bias.mT, (0, -query.shape[2] % LANES)).contiguous()
    inputs = (each.transpose(1, 2).contiguous() for each in (query, key, value))
    return _Attention.apply(*inputs, bias).transpose(1, 2)
