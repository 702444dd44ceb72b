"""Numba's cache, made to notice an edit of any module beside a kernel's own."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """Numba compiles imported constants and functions into a kernel, but watches only the kernel's file."""

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"  # names the cache
        return cast(Function, numba.njit(cache=True, **options)(function))

    return decorate


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()[
        :12
    ]
