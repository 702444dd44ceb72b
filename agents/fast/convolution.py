"""3×3 convolutions of small grids on a CPU. oneDNN pads 24 channels to 32, and multiplies by zeros."""

from typing import Any

import torch
from torch import Tensor

from worldsweep.agents.fast.kernels import operator
from worldsweep.agents.fast.simd import fma, pointer, shifted, store, vectors_of
from worldsweep.envs.jit import cached_njit

CHANNELS = 24  # three vectors
load, splat = vectors_of(8)


@cached_njit(forceinline=True)
def _line(source: Any, at: int) -> Any:
    return load(source, at), load(source, at + 8), load(source, at + 16)


@cached_njit(forceinline=True)
def _added(sums: Any, number: Any, line: Any) -> Any:
    factor = splat(number)
    return fma(factor, line[0], sums[0]), fma(factor, line[1], sums[1]), fma(factor, line[2], sums[2])


@cached_njit(forceinline=True)
def _tile(
    out: Any,
    places: Any,
    numbers: Any,
    starts: Any,
    lines: Any,
    counts: Any,
    number_steps: Any,
    line_steps: Any,
) -> None:
    """To each of four `places` in `out`, add Σ number × line over three nested loops."""
    a, b, c, d = _line(out, places[0]), _line(out, places[1]), _line(out, places[2]), _line(out, places[3])
    for i in range(counts[0]):
        for j in range(counts[1]):
            own_numbers = shifted(numbers, i * number_steps[0] + j * number_steps[1])
            own_lines = shifted(lines, i * line_steps[0] + j * line_steps[1])
            for k in range(counts[2]):
                line, here = _line(own_lines, k * line_steps[2]), shifted(own_numbers, k * number_steps[2])
                a, b = _added(a, here[starts[0]], line), _added(b, here[starts[1]], line)
                c, d = _added(c, here[starts[2]], line), _added(d, here[starts[3]], line)
    for place, sums in ((places[0], a), (places[1], b), (places[2], c), (places[3], d)):
        store(out, place, sums[0])
        store(out, place + 8, sums[1])
        store(out, place + 16, sums[2])


@cached_njit(nogil=True)
def _forward(grid: Any, weight: Any, out: Any, rows: int, width: int, height: int) -> None:
    """`weight` is [3, 3, in, out]. The four of a tile are one cell in four rows."""
    column, area, tap = height * CHANNELS, width * height * CHANNELS, CHANNELS * CHANNELS
    for row in range(0, rows, 4):
        last = rows - 1
        four = row * area, min(row + 1, last) * area, min(row + 2, last) * area, min(row + 3, last) * area
        for x in range(width):
            for y in range(height):
                left, top = max(x - 1, 0), max(y - 1, 0)
                _tile(
                    shifted(pointer(out), x * column + y * CHANNELS),
                    four,
                    shifted(pointer(grid), left * column + top * CHANNELS),
                    four,
                    shifted(pointer(weight), (3 * (left - x + 1) + top - y + 1) * tap),
                    (1, min(x + 2, width) - left, (min(y + 2, height) - top) * CHANNELS),
                    (0, column, 1),
                    (0, 3 * tap, CHANNELS),
                )


@cached_njit(nogil=True)
def _weight_gradient(grid: Any, gradient: Any, out: Any, rows: int, width: int, height: int) -> None:
    """The four of a tile are input channels. A few rows at a time stay in the cache."""
    steps = width * height * CHANNELS, height * CHANNELS, CHANNELS
    for row in range(0, rows, 4):
        for tap in range(9):
            dx, dy = tap // 3 - 1, tap % 3 - 1
            start = row * steps[0] + max(-dx, 0) * steps[1] + max(-dy, 0) * CHANNELS
            for channel in range(0, CHANNELS, 4):
                _tile(
                    shifted(pointer(out), (tap * CHANNELS + channel) * CHANNELS),
                    (0, CHANNELS, 2 * CHANNELS, 3 * CHANNELS),
                    shifted(pointer(grid), start + dx * steps[1] + dy * CHANNELS + channel),
                    (0, 1, 2, 3),
                    shifted(pointer(gradient), start),
                    (min(4, rows - row), width - abs(dx), height - abs(dy)),
                    steps,
                    steps,
                )


_convolve, _correlate = operator("convolve", _forward), operator("correlate", _weight_gradient)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, start: Tensor, grid: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(grid, weight)
        context.mark_dirty(start)
        _convolve([grid, weight.permute(2, 3, 1, 0).contiguous()], [start], list(grid.shape[:3]))
        return start

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        (grid, weight), gradient = context.saved_tensors, gradient.contiguous()
        of_grid, of_weight, sizes = (
            torch.zeros_like(grid),
            torch.zeros(3, 3, *weight.shape[:2]),
            grid.shape[:3],
        )
        _convolve([gradient, weight.flip(2, 3).permute(2, 3, 0, 1).contiguous()], [of_grid], list(sizes))
        _correlate([grid, gradient], [of_weight], list(sizes))
        return gradient, of_grid, of_weight.permute(3, 2, 0, 1)


def add_convolution(start: Tensor, grid: Tensor, weight: Tensor) -> Tensor:
    """Adds `conv2d(grid, weight, padding=1)` to `start`. Both are float32 [rows, width, height, CHANNELS]."""
    return _Convolution.apply(start.contiguous(), grid.contiguous(), weight)
