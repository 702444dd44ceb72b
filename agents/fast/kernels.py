"""Numba functions as torch operators, so that a recording sees each as one step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

LIBRARY = torch.library.Library("worldsweep", "DEF")
ABSENT = torch.empty(0)
BINDERS: dict[Any, Callable[..., Callable[[], Any]]] = {}
"""By operator. Each takes its arguments, and gives the bare call for a tape."""


def operator(
    name: str, kernel: Callable[..., Any]
) -> Callable[[list[Tensor], list[Tensor], list[float]], None]:
    """It takes contiguous float32 inputs, outputs to fill, and numbers. `kernel` gets the tensors flat."""

    def bind(inputs: list[Tensor], outputs: list[Tensor], numbers: list[float]) -> Callable[[], Any]:
        return partial(
            kernel, *(each.numpy(force=True).reshape(-1) for each in (*inputs, *outputs)), *numbers
        )

    def run(*arguments: Any) -> None:
        bind(*arguments)()

    LIBRARY.define(f"{name}(Tensor[] inputs, Tensor(a!)[] outputs, Scalar[] numbers) -> ()")
    LIBRARY.impl(name, run, "CPU")
    BINDERS[defined := getattr(torch.ops.worldsweep, name).default] = bind
    return defined
