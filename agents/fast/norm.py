"""Layer normalisation of narrow objects on a CPU, where torch's spends most of its time starting each row."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldsweep.agents.fast.kernels import ABSENT, operator
from worldsweep.agents.fast.simd import fma, pointer, shifted, store, total, vectors_of
from worldsweep.envs.jit import cached_njit

LANES, WIDEST = 8, 128
BLOCK = 32  # rows whose moments are found together, so that none waits for its square root
load, splat = vectors_of(LANES)


@cached_njit(nogil=True, error_model="numpy")
def _normalise(
    values: Any, weight: Any, bias: Any, gradient: Any, out: Any, sums: Any, epsilon: float, vectors: Any
) -> None:
    """Without a `gradient`, `out` gets the result. With one it gets the values', and `sums` the others'."""
    width = len(vectors) * LANES  # a tuple's length is known when compiling
    rows, share, gains = len(values) // width, np.float32(1 / width), pointer(weight)
    weight_sums, bias_sums = pointer(sums), shifted(pointer(sums), width)
    means, scales = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows - start)
        for row in range(count):
            own, summed = shifted(pointer(values), (start + row) * width), splat(0)
            for lane in range(0, width, LANES):
                summed = summed + load(own, lane)
            means[row] = total(summed) * share
        for row in range(count):
            own, summed = shifted(pointer(values), (start + row) * width), splat(0)
            for lane in range(0, width, LANES):
                centred = load(own, lane) - splat(means[row])
                summed = fma(centred, centred, summed)
            scales[row] = total(summed) * share + np.float32(epsilon)
        for row in range(count):
            scales[row] = np.float32(1) / math.sqrt(scales[row])
        for row in range(count):
            at, mean, scale = (start + row) * width, splat(means[row]), splat(scales[row])
            own, result = shifted(pointer(values), at), shifted(pointer(out), at)
            if not len(gradient):
                for lane in range(0, width, LANES):
                    normal = (load(own, lane) - mean) * scale
                    store(result, lane, fma(normal, load(gains, lane), load(pointer(bias), lane)))
                continue
            wanted, level, tilt = shifted(pointer(gradient), at), splat(0), splat(0)
            for lane in range(0, width, LANES):
                normal, slope = (load(own, lane) - mean) * scale, load(wanted, lane)
                store(weight_sums, lane, fma(slope, normal, load(weight_sums, lane)))
                store(bias_sums, lane, slope + load(bias_sums, lane))
                slope = slope * load(gains, lane)
                level, tilt = level + slope, fma(slope, normal, tilt)
            level, tilt = splat(total(level) * share), splat(total(tilt) * share) * scale
            for lane in range(0, width, LANES):
                explained = fma(load(own, lane) - mean, tilt, level)
                store(result, lane, (load(wanted, lane) * load(gains, lane) - explained) * scale)


def _kernel(*arguments: Any) -> None:
    arguments += ((0,) * (len(arguments[1]) // LANES),)
    _normalise(*arguments)


_norm = operator("norm", _kernel)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        context.save_for_backward(values, weight, bias)
        context.epsilon, out = epsilon, torch.empty_like(values)
        _norm([values, weight, bias, ABSENT], [out, ABSENT], [epsilon])
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        out, sums = torch.empty_like(inputs[0]), torch.zeros(2, len(inputs[1]))
        _norm([*inputs, gradient.contiguous()], [out, sums], [context.epsilon])
        return out, *sums, None


def layer_norm(values: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """In float32, over the last axis, which is a multiple of LANES and at most WIDEST."""
    return _Norm.apply(values.contiguous(), weight, bias, epsilon)


class FusedNorm(nn.LayerNorm):
    def forward(self, features: Tensor) -> Tensor:
        if features.shape[-1] in range(LANES, WIDEST + 1, LANES):
            return layer_norm(features, self.weight, self.bias, self.eps)
        return super().forward(features)
