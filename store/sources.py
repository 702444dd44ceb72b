"""Which files are the user's own, and one version of each for a whole sweep."""

import hashlib
import os
import sysconfig
import uuid
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

PINS_VARIABLE = "WORLDSWEEP_PINS"  # the folder in which a sweep's processes share their sources
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))

loaded: dict[Path, str] = {}
"""The own modules that this process has loaded since `load_pinned`, by file."""


def is_installed(package: str, path: Path) -> bool:
    """In any environment, since a cluster's modules put theirs on PYTHONPATH; or by `pip --target`."""
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(STANDARD_LIBRARY):
        return True
    return any(
        any(part.parent.glob(f"{package}-*.dist-info"))
        for part in (path, *path.parents)
        if part.stem == package
    )


def source_of(path: Path) -> bytes:
    """As it was when any process of this sweep first asked for it."""
    if not (pins := os.environ.get(PINS_VARIABLE)) or not Path(pins).is_dir():
        return path.read_bytes()
    pin = Path(pins, hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32])
    if not pin.exists():
        draft = pin.with_name(uuid.uuid4().hex)
        draft.write_bytes(path.read_bytes())
        draft.replace(pin)
    return pin.read_bytes()


def load_pinned() -> None:
    """From now on own modules come from `source_of`, however late and in whatever way they are imported."""
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if is_installed(fullname.partition(".")[0], path := Path(loader.path)):
            return from_disk(loader, fullname)
        loaded[path.resolve()] = fullname
        return loader.source_to_code(source_of(path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
