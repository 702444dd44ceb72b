"""Writing a report's files without touching any that a report did not write."""

import hashlib
import os
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from worldsweep.analysis.results import ReportError, listing

MANIFEST = ".worldsweep-report.json"


class Manifest(BaseModel):
    format: int = 1
    files: dict[str, list[str]] = {}  # the hashes that each may have: two while it is being replaced


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Replace the last report in `folder`. A file that someone has since edited is no longer the report's."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{MANIFEST}.lock"):
        old = _read_manifest(folder / MANIFEST).files
        new = {name: [_digest(content)] for name, content in files.items()}
        present = {
            path.relative_to(folder).as_posix(): path
            for path in (*folder.glob("*"), *folder.glob("figures/*"))
        }
        ours = {
            name
            for name, path in present.items()
            if name in old
            and path.is_file()
            and not path.is_symlink()
            and _digest(path.read_bytes()) in old[name]
        }
        if foreign := [
            folder / name for name in files if os.path.lexists(folder / name) and name not in ours
        ]:
            raise ReportError(
                "the report would overwrite what it did not write, or what was edited since: "
                f"{listing(foreign)}. "
                "Move that away, or choose another folder with --out"
            )
        both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        _replace(folder / MANIFEST, Manifest(files=both).model_dump_json().encode())
        for name, content in files.items():
            _replace(folder / name, content)
        for name in ours - files.keys():
            present[name].unlink()
        _replace(folder / MANIFEST, Manifest(files=new).model_dump_json().encode())


def _read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return Manifest()


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
