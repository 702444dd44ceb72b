"""What rests on the exponential, on a CPU. torch's takes a third of a planner's time."""

import math
from typing import Any

import torch
from torch import Tensor

from worldsweep.agents.fast.kernels import operator
from worldsweep.agents.fast.simd import as_exponent, fma, maximum, pointer, shifted, store, vectors_of
from worldsweep.envs.jit import cached_njit

LANES = 16
load, splat = vectors_of(LANES)
LOG2_E = 1 / math.log(2)
ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a whole number, and the exponent's bias, in the lowest bits
POWER_OF_TWO = (1.326472717e-3, 9.671512656e-3, 5.550733581e-2, 2.402224243e-1, 6.931470037e-1)  # within ±½


@cached_njit(forceinline=True)
def exp2(x: Any) -> Any:
    """For x up to 100."""
    x = maximum(splat(-100), x)
    rounded = x + splat(ROUNDER)
    rest, power = x - (rounded - splat(ROUNDER)), splat(POWER_OF_TWO[0])
    power = fma(fma(power, rest, splat(POWER_OF_TWO[1])), rest, splat(POWER_OF_TWO[2]))
    power = fma(fma(power, rest, splat(POWER_OF_TWO[3])), rest, splat(POWER_OF_TWO[4]))
    return fma(power, rest, splat(1)) * as_exponent(rounded)


@cached_njit(forceinline=True)
def _over_logistic(above: Any, x: Any) -> Any:
    """above × sigmoid(x)."""
    return above / (splat(1) + exp2(maximum(splat(-69), x) * splat(-LOG2_E)))


@cached_njit(nogil=True)
def _silu_kernel(values: Any, out: Any) -> None:
    for start in range(0, len(values), LANES):
        at = min(start, len(values) - LANES)
        x = load(pointer(values), at)
        store(pointer(out), at, _over_logistic(x, x))


@cached_njit(nogil=True)
def _gates_kernel(from_input: Any, from_state: Any, state: Any, out: Any, width: int) -> None:
    for row in range(len(state) // width):
        for start in range(0, width, LANES):
            lane = min(start, width - LANES)
            new, old = (
                shifted(pointer(from_input), 3 * row * width + lane),
                shifted(pointer(from_state), 3 * row * width + lane),
            )
            recalled = _over_logistic(load(old, 2 * width), load(new, 0) + load(old, 0))
            proposed = _over_logistic(splat(2), splat(2) * (load(new, 2 * width) + recalled)) - splat(
                1
            )  # tanh
            change = load(pointer(state), row * width + lane) - proposed
            kept = _over_logistic(change, load(new, width) + load(old, width))
            store(pointer(out), row * width + lane, proposed + kept)


_silu, _gates = operator("silu", _silu_kernel), operator("gates", _gates_kernel)


def silu(values: Tensor) -> Tensor | None:
    """None where it does not apply."""
    if values.dtype != torch.float32 or not values.is_contiguous() or values.numel() < LANES:
        return None
    _silu([values], [out := torch.empty_like(values)], [])
    return out


def gru_gates(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """A GRU cell after its two products, with no gradient. `state` is float32, and at least LANES wide."""
    state = state.contiguous()
    _gates([from_input, from_state, state], [out := torch.empty_like(state)], [state.shape[1]])
    return out
