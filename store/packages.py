"""The versions of installed packages, by the names under which they are imported."""

import hashlib
from collections import defaultdict
from functools import cache
from importlib.metadata import Distribution, distributions

# These keep the books, and shape no number.
BOOKKEEPING = frozenset({"psutil", "pydantic", "pydantic_core", "yaml", "hydra_plugins", "worldsweep"})


@cache
def package_version(name: str) -> str | None:
    """With a hash of its Python files, since two installs from a repository can have one version."""
    if name in BOOKKEEPING or not (owners := _installed().get(name)):
        return None
    lines = sorted(line for _, own in owners for line in own)
    versions = "+".join(sorted({str(each.version) for each, _ in owners}))
    return f"{versions} [{hashlib.sha256(repr(lines).encode()).hexdigest()[:8]}]"


@cache
def _installed() -> dict[str, list[tuple[Distribution, list[str]]]]:
    """Like `packages_distributions`, which takes ten times as long, with each package's lines of RECORD."""
    found = defaultdict(list)
    for each in distributions():
        lines: defaultdict[str, list[str]] = defaultdict(list)
        lines.update({name: [] for name in (each.read_text("top_level.txt") or "").split()})
        for line in (each.read_text("RECORD") or "").splitlines():
            own = lines[line.partition("/")[0].partition(".")[0]]
            if ".py," in line:
                own.append(line)
        for name, own in lines.items():
            found[name].append((each, own))
    return found
