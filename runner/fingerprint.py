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

LOOP = "worldsweep.runner.loop"


class Fingerprint(BaseModel, frozen=True):
    hash: str
    modules: dict[str, str]

    def changes_since(self, *earlier: "Fingerprint") -> list[str]:
        """A module that only one has was imported by one that changed, or is named by a setting."""
        return sorted(
            name
            for name, digest in self.modules.items()
            if any(old.modules.get(name, digest) != digest for old in earlier)
        )


def fingerprint(modules: Iterable[str]) -> Fingerprint:
    """Hash `modules`, the training loop, and all that they import, short of other people's libraries."""
    waiting = [LOOP, *modules]
    own_packages = {name.partition(".")[0] for name in waiting}
    hashes: dict[str, str] = {}
    seen: set[str] = set()
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if not name or name in seen or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = _locate(name)
        if spec is None or not (spec.origin or "").endswith(".py"):
            continue
        path = Path(str(spec.origin))
        if package in own_packages or not is_installed(package, path):
            hashes[name], imports = _read(path, spec.parent or "")
            waiting += imports
    hashes = dict(sorted(hashes.items()))
    return Fingerprint(hash=_digest(repr(hashes)), modules=hashes)


def is_own(module: str) -> bool:
    """Whether it is the user's code, and not a library."""
    spec = _locate(module)
    return bool(spec and spec.origin) and not is_installed(
        module.partition(".")[0], Path(str(spec and spec.origin))
    )


def is_installed(package: str, path: Path) -> bool:
    """In any environment, since a cluster's modules put theirs on PYTHONPATH; or by `pip --target`."""
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return any(
        any(part.parent.glob(f"{package}-*.dist-info"))
        for part in (path, *path.parents)
        if part.stem == package
    )


def _locate(name: str) -> importlib.machinery.ModuleSpec | None:
    """Where a module is. Unlike importlib.util.find_spec, this imports no package on the way."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    if not parent:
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
    tree = ast.parse(path.read_bytes(), path)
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
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)  # any of them may be a module


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
