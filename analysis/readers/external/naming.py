"""What the names of files, folders and runs say of condition, task and seed."""

import os
import re
from pathlib import Path

SEED_MARK = re.compile(
    r"(?:^|[-_ ./]+)(?:seed|run|trial|s)[-_ =]?(\d+)(?=$|[-_ ./])|seed[-_ =]?(\d+)$", re.IGNORECASE
)
BARE_SEED = re.compile(r"(?:^|(?<!\de)[-_ /]+)(\d+)$")
CLEANRL = re.compile(r"(.+)__(\d+)__\d{9,}")
GYMNASIUM_ID = re.compile(r".+-v\d+")


def split_seed(name: str, *, bare: bool) -> tuple[str, str | None]:
    """`ppo_seed3` is ("ppo", "3"). With `bare`, so is `ppo_3`; otherwise that 3 may be a setting."""
    if match := CLEANRL.fullmatch(name):
        return match[1], str(int(match[2]))
    match = SEED_MARK.search(name) or (BARE_SEED.search(name) if bare or name.isdecimal() else None)
    if not match:
        return name, None
    return (name[: match.start()] + name[match.end() :]).strip("-_ ./"), str(int(match[match.lastindex or 1]))


def name_sources(paths: list[Path], run_folders: set[Path]) -> dict[Path, dict[str, str]]:
    """For sources that do not name their own condition. Each of `run_folders` is one run.

    Without its seed, and what all paths begin with, a path is `condition` or `condition/task`.
    """
    parts: dict[Path, list[str]] = {}
    names: dict[Path, dict[str, str]] = {}
    common = Path(os.path.commonpath([path.parent for path in paths]))
    for path in paths:
        relative = path.relative_to(common)
        pieces = list(
            relative.parts
            if path in run_folders
            else relative.with_name(relative.stem.removesuffix(".monitor")).parts
        )
        names[path] = {}
        for place in reversed(range(len(pieces))):
            pieces[place], seed = split_seed(
                pieces[place], bare=path in run_folders and place > len(pieces) - 3
            )
            if seed:
                names[path]["seed"] = seed
                break
        parts[path] = [piece for piece in pieces if piece] or [common.name]

    lasts = [pieces[-1] for pieces in {tuple(pieces) for pieces in parts.values()}]
    # Folders that hold files of the same names are conditions, and those files their tasks.
    tasks_last = len(set(lasts)) < len(lasts)
    for path, pieces in parts.items():
        if len(pieces) > 1 and (tasks_last or GYMNASIUM_ID.fullmatch(pieces[-1])):
            names[path]["task"] = pieces.pop()
        names[path]["condition"] = "/".join(pieces)
    return names
