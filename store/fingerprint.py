"""A hash of the code that shapes a run's numbers."""

import ast
import hashlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from worldsweep.store.packages import package_version
from worldsweep.store.sources import is_installed, source_of

LOOP = "worldsweep.runner.loop"
LARGE = 32 << 20  # bytes


class Fingerprint(BaseModel, frozen=True):
    hash: str
    modules: dict[str, str]
    packages: dict[str, str] = {}  # installed ones' versions
    files: dict[str, str] = {}  # that a run has read

    @classmethod
    def of(cls, *parts: dict[str, str]) -> "Fingerprint":
        """From the modules, the packages and the files."""
        modules, packages, files = ordered = [dict(sorted(each.items())) for each in parts]
        return cls(hash=_digest(repr(ordered)), modules=modules, packages=packages, files=files)

    def joined(self, other: "Fingerprint") -> "Fingerprint":
        return self.of(self.modules | other.modules, self.packages | other.packages, self.files | other.files)

    def changes_since(self, *earlier: "Fingerprint") -> list[str]:
        """What only an earlier one has, because its run came to use it, is looked up as it is now."""
        changes = set()
        for old in earlier:
            for name, digest in old.modules.items():
                if (self.modules.get(name) or _module_digest(name) or digest) != digest:
                    changes.add(name)
            for name, then in old.packages.items():
                if (now := self.packages.get(name) or package_version(name) or then) != then:
                    changes.add(f"the package {name} ({then}, now {now})")
            for name, digest in old.files.items():
                if (
                    self.files.get(name) or (Path(name).is_file() and file_digest(Path(name))) or digest
                ) != digest:
                    changes.add(f"the file {name}")
        return sorted(changes)


def fingerprint(modules: Iterable[str], used: Iterable[str] = ()) -> Fingerprint:
    """Of `modules`, the training loop, the `used` modules, and all that they import.

    The packages of `modules` are hashed wherever they lie. Other installed ones count by their versions.
    """
    waiting = [LOOP, *modules]
    own_packages = {name.partition(".")[0] for name in waiting}
    waiting += used
    hashes: dict[str, str] = {}
    packages: dict[str, str | None] = {}
    seen: set[str] = set()
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if not name or name in seen or package in packages or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if not (path := _file_of(name)):
            continue
        if package not in own_packages and is_installed(package, path):
            packages[package] = package_version(package)
        elif path.suffix == ".py":
            hashes[name], imports = _read(path, name if path.stem == "__init__" else name.rpartition(".")[0])
            waiting += imports
        else:
            hashes[name] = file_digest(path)
    return Fingerprint.of(hashes, {name: version for name, version in packages.items() if version}, {})


def is_own(module: str) -> bool:
    """Whether it is the user's code, and not a library."""
    path = _file_of(module)
    return path is not None and not is_installed(module.partition(".")[0], path)


def file_digest(path: Path) -> str:
    """Of a large file, only the size and the two ends count."""
    if path.suffix == ".py":
        return _read(path, "")[0]
    with path.open("rb") as file:
        size, digest = path.stat().st_size, hashlib.sha256(file.read(LARGE))
        file.seek(max(LARGE, size - LARGE))
        digest.update(file.read() + str(size).encode())
    return digest.hexdigest()[:16]


def _module_digest(name: str) -> str | None:
    path = _file_of(name)
    return file_digest(path) if path else None


def _file_of(module: str) -> Path | None:
    spec = _locate(module) if module else None
    return (
        Path(spec.origin)
        if spec and spec.origin and spec.has_location and Path(spec.origin).is_file()
        else None
    )


def _locate(name: str) -> importlib.machinery.ModuleSpec | None:
    """Where a module is. Unlike importlib.util.find_spec, this imports no package on the way."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    if parent in ("", "worldsweep"):  # whose folders an editable install maps one by one
        return importlib.util.find_spec(name)
    spec = _locate(parent)
    if spec is None or spec.submodule_search_locations is None:
        return None
    # By its last name alone, since a namespace package's spec would look for its parent in sys.modules.
    found = importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], spec.submodule_search_locations)
    if found is not None:
        found.name = name
    return found


@cache
def _read(path: Path, package: str) -> tuple[str, list[str]]:
    """The hash of a module apart from its comments, docstrings and layout; and what it imports."""
    source = source_of(path)
    try:
        tree = ast.parse(source, path)
    except (SyntaxError, ValueError):  # which is reported if it is ever imported
        return _digest(repr(source)), []
    return _digest(_outline(tree)), list(_imports(tree, package))


def _outline(node: object) -> str:
    """Like ast.dump, whose text differs between versions of Python."""
    if isinstance(node, list):
        return f"[{','.join(filter(None, map(_outline, node)))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    fields = (f"{name}={_outline(value)}" for name, value in ast.iter_fields(node) if value not in (None, []))
    return f"{type(node).__name__}({','.join(fields)})"


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            if node.level > package.count(".") + 1:
                continue
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)  # any of them may be a module


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
