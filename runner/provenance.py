"""Where, when and with what a run was made."""

import platform
import resource
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

PACKAGES = ("worldsweep", "torch", "numpy", "numba", "gymnasium")


def describe_sweep() -> dict[str, Any]:
    return {
        "git": _git_revision(Path.cwd()),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    }


def describe_attempt(**hardware: Any) -> dict[str, Any]:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return {"started": started, "host": platform.node(), "platform": platform.platform(), **hardware}


def peak_memory_mb() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else KiB
    return peak >> (20 if sys.platform == "darwin" else 10)


def _git_revision(folder: Path) -> str | None:
    """The commit checked out in `folder`, ending in "-dirty" if files differ from it."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
