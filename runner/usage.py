"""What a run turns out to use beyond what could be foreseen: late imports, and the files that it reads."""

import linecache
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldsweep.runner import stock
from worldsweep.store import sources
from worldsweep.store.config import PARTS, RunConfig
from worldsweep.store.errors import near
from worldsweep.store.fingerprint import Fingerprint, file_digest, fingerprint
from worldsweep.store.secrets import is_secret, map_leaves

MOST_FILES = 1000
NOT_INPUT = re.compile(r"\..*|__pycache__|.*\.(egg|dist)-info")
SYSTEM = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/lib", "/System", "/Library")


class Usage:
    """Made in a worker, before it imports any of the user's code."""

    def __init__(self, config: RunConfig, study: Path) -> None:
        self.began, self.modules, self.sources = time.time(), set(sys.modules), set(sources.loaded)
        self.search_path = list(sys.path)
        pins = os.environ.get(sources.PINS_VARIABLE, study)
        system = [
            each for each in (*SYSTEM, sys.prefix, sys.base_prefix) if not Path.cwd().is_relative_to(each)
        ]
        self.elsewhere = [Path(each) for each in (*system, pins, study, config.source or study)]
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.files: dict[str, tuple[str, str] | None] = {}
        self.known: tuple[object, Fingerprint] | None = None
        # A simulator may open in C a file that a setting names.
        map_leaves([getattr(config, part) for part in PARTS], lambda _, value: self._note(value, os.O_RDONLY))
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], arguments[2])

    def _note(self, path: object, flags: int) -> None:
        if isinstance(path, str | bytes | os.PathLike) and "-packages/" not in (name := os.fsdecode(path)):
            noted = self.written if flags & (os.O_WRONLY | os.O_RDWR) else self.read
            if len(noted) < 10 * MOST_FILES and "\0" not in name:
                noted.add(os.path.abspath(name))  # noqa: PTH100

    def found(self) -> Fingerprint:
        if not self.known or self.known[0] != self._extent():
            found = self._found()
            self.known = self._extent(), found
        return self.known[1]

    def _extent(self) -> object:
        return len(sys.modules), len(sources.loaded), len(self.read), len(self.written)

    def _found(self) -> Fingerprint:
        imported = [name for name in [*sys.modules] if name not in self.modules]
        code = fingerprint([], used=imported)
        for name in self.read - self.files.keys():
            self.files[name] = self._input(Path(name)) if len(self.files) < 10 * MOST_FILES else None
        inputs = [entry for name, entry in sorted(self.files.items()) if entry and name not in self.written]
        # A later sweep would not find these by their names.
        strays = [
            (near(path), file_digest(path))
            for path, name in [*sources.loaded.items()]
            if path not in self.sources and not self._is_found_as(path, name)
        ]
        return code.joined(Fingerprint.of({}, {}, dict(strays + inputs[:MOST_FILES])))

    def _is_found_as(self, path: Path, name: str) -> bool:
        place = path.parent if path.stem == "__init__" else path.with_suffix("")
        return name.startswith("worldsweep.") or any(
            Path(top, *name.split(".")).resolve() == place for top in self.search_path
        )

    def _input(self, path: Path) -> tuple[str, str] | None:
        """A file that is newer than the run is something that the run has made."""
        name = near(path)
        if any(map(path.is_relative_to, self.elsewhere)) or any(map(NOT_INPUT.fullmatch, Path(name).parts)):
            return None
        if is_secret(path.stem, name):  # a file of credentials
            return None
        with suppress(OSError):
            is_module = path.resolve() in sources.loaded or str(path) in linecache.cache or path == stock.FILE
            if path.is_file() and path.stat().st_mtime < self.began and not is_module:
                return name, file_digest(path)
        return None
