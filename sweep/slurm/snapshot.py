"""A copy of a sweep's code, in the installed layout, which later edits do not reach."""

import importlib.util
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from worldsweep.store.sources import is_installed

PACKAGES = ("agents", "analysis", "api", "augment", "envs", "planners", "runner", "store", "sweep")
LARGE = 10 << 20  # bytes: such a file is data, and is linked to


def take_snapshot(destination: Path, modules: Iterable[str], secrets: list[str]) -> None:
    """worldsweep, and the top-level module or package of each of the user's `modules`."""
    for package in PACKAGES:
        _copy(f"worldsweep.{package}", destination, [])
    (
        destination / "worldsweep" / "__init__.py"
    ).touch()  # a namespace package would yield to the installed one
    for name in {module.partition(".")[0] for module in modules} - {"worldsweep"}:
        _copy(name, destination, secrets)


def _copy(name: str, destination: Path, secrets: list[str]) -> None:
    spec = importlib.util.find_spec(name)
    assert spec
    target = destination.joinpath(*name.split("."))

    def ignored(folder: str, names: list[str]) -> list[str]:
        """Hidden things, and the results if they lie inside the package."""
        return [
            each for each in names if each[0] == "." or Path(folder, each).resolve() == destination.parents[2]
        ]

    for source in map(Path, spec.submodule_search_locations or [str(spec.origin)]):
        if is_installed(name, source) and not name.startswith("worldsweep."):
            continue  # it may not work elsewhere. The job checks its hash
        if source.is_file():
            _copy_or_link(secrets, str(source), str(target.with_name(source.name)))
        elif source.is_dir():
            shutil.copytree(
                source, target, False, ignored, partial(_copy_or_link, secrets), True, dirs_exist_ok=True
            )


def _copy_or_link(secrets: list[str], source: str, target: str) -> None:
    if Path(source).stat().st_size > LARGE or any(
        each.encode() in Path(source).read_bytes() for each in secrets
    ):
        Path(target).symlink_to(Path(source).resolve())
    else:
        shutil.copy2(source, target)
