"""Numba's cache, made safe for edits of neighbouring modules and for processes that compile at once."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])


class _NamedByKey(IndexDataCacheFile):
    """Numba numbers its files with no lock, so one process can be given another signature's or CPU's code."""

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]))
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """Numba compiles imported constants and functions into a kernel, but watches only the kernel's file."""

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"  # names the cache
        kernel = numba.njit(cache=True, **options)(function)
        if hasattr(kernel, "_cache"):  # which it lacks under NUMBA_DISABLE_JIT
            kernel._cache._cache_file.__class__ = _NamedByKey
        return cast(Function, kernel)

    return decorate


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()[
        :12
    ]
