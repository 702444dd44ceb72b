"""Products of small or narrow matrices on one core. They do not repay the packing that BLAS does."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from worldsweep.agents.fast.kernels import ABSENT, operator
from worldsweep.agents.fast.simd import fma, pointer, shifted, store, vectors_of
from worldsweep.envs.jit import cached_njit

LANES, ROWS = 16, 6
WORTH_A_COPY = 48  # rows
CACHED = 160_000  # numbers
load, splat = vectors_of(LANES)


@cached_njit(nogil=True)
def _multiply(
    left: Any, right: Any, bias: Any, out: Any, rows: int, terms: int, width: int, down: int, along: int
) -> None:
    """`left` has the strides `down` and `along`. A tile that would cross an edge is moved back inside."""
    for tile_row in range(0, rows, ROWS):
        row = min(tile_row, rows - ROWS)
        for tile_lane in range(0, width, LANES):
            lane = min(tile_lane, width - LANES)
            a = b = c = d = e = f = load(pointer(bias), lane) if len(bias) else splat(0)
            for term in range(terms):
                line, own = (
                    load(pointer(right), term * width + lane),
                    shifted(pointer(left), row * down + term * along),
                )
                a, b = fma(splat(own[0]), line, a), fma(splat(own[down]), line, b)
                c, d = fma(splat(own[2 * down]), line, c), fma(splat(own[3 * down]), line, d)
                e, f = fma(splat(own[4 * down]), line, e), fma(splat(own[5 * down]), line, f)
            corner = shifted(pointer(out), row * width + lane)
            store(corner, 0, a)
            store(corner, width, b)
            store(corner, 2 * width, c)
            store(corner, 3 * width, d)
            store(corner, 4 * width, e)
            store(corner, 5 * width, f)


_product = operator("product", _multiply)


def product(
    contiguous: Callable[[Tensor], Tensor], left: Tensor, right: Tensor, bias: Tensor = ABSENT
) -> Tensor | None:
    """left @ right + bias, or None where BLAS does better."""
    (rows, terms), width = left.shape, right.shape[1]
    stored = left if left.is_contiguous() else left.T
    if left.dtype != torch.float32 or torch.get_num_threads() > 1 or not stored.is_contiguous():
        return None
    if rows == LANES < width and left.numel() <= CACHED < right.numel() and not len(bias):
        flipped = product(contiguous, right.T, left.T)  # so that the large one is read once, and not copied
        return None if flipped is None else flipped.T.contiguous()
    if rows < (ROWS if right.is_contiguous() else WORTH_A_COPY) or width < LANES or right.numel() > CACHED:
        return None
    out = torch.empty(rows, width)
    _product([stored, contiguous(right), bias.contiguous()], [out], [rows, terms, width, *left.stride()])
    return out


def biased_product(
    contiguous: Callable[[Tensor], Tensor], bias: Tensor, left: Tensor, right: Tensor
) -> Tensor | None:
    return product(contiguous, left, right, bias) if bias.shape == right.shape[1:] else None
