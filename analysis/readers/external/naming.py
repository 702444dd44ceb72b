"""What the names of files, folders and runs say of condition, task and seed."""

import os
import re
from pathlib import Path

SEED_MARK = re.compile(
    r"(?:^|[-_ ./]+)(?:seed|run|trial|s)[-_ =]?(\d+)(?=$|[-_ ./])|seed[-_ =]?(\d+)$", re.IGNORECASE
)
BARE_SEED = re.compile(r"(?:^|(?<!\de)[-_ /]+)(\d+)$")
CLEANRL = re.compile(r"(.+)__(\d+)__\d{9,}")
GYMNASIUM_ID = re.compile(r"(.+)-v\d+")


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
    inside_runs = set()  # the names of files that lie in a seed's folder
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
                inside_runs.add(pieces[-1] if place < len(pieces) - 1 and path not in run_folders else None)
                break
        parts[path] = [piece for piece in pieces if piece] or [common.name]

    if len(inside_runs) == 1 and {pieces[-1] for pieces in parts.values()} == inside_runs:
        # Such as progress.csv, which names nothing, unless it is an environment's id.
        parts = {
            path: own if GYMNASIUM_ID.fullmatch(own[-1]) else own[:-1] or [common.name]
            for path, own in parts.items()
        }
    distinct = {tuple(pieces) for pieces in parts.values()}
    lasts = [pieces[-1] for pieces in distinct]
    # Folders that hold files of the same names are conditions, and those files their tasks.
    tasks_last = len(set(lasts)) < len(lasts)
    tasks_first = _are_environments({pieces[0] for pieces in distinct}) and not _are_environments(
        {*lasts} - {pieces[0] for pieces in distinct}
    )
    for path, pieces in parts.items():
        if tasks_first:
            names[path]["task"] = pieces.pop(0)
        elif len(pieces) > 1 and (tasks_last or GYMNASIUM_ID.fullmatch(pieces[-1])):
            names[path]["task"] = pieces.pop()
        names[path]["condition"] = "/".join(pieces) or common.name
    return names


def _are_environments(names: set[str]) -> bool:
    """Gymnasium's ids have capitals. PPO-v1 beside PPO-v2 are versions of one method."""
    matches = [GYMNASIUM_ID.fullmatch(name) for name in names]
    return (
        all(each and each[1] != each[1].lower() for each in matches)
        and len({each and each[1] for each in matches}) > 1
    )
