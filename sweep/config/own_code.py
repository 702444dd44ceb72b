"""Where a user's modules are looked for: the working folder, and beside their YAML files."""

import sys
from pathlib import Path

from worldsweep.store.config import PARTS
from worldsweep.store.errors import UserError

searched: list[str] = []
"""The folders that have been added to the search path."""


def find_modules_in(config_dir: str | Path | None) -> None:
    """After everything installed, so that a file called random.py hides nothing."""
    folders = [Path.cwd()]
    if config_dir:
        if not (top := Path(config_dir).resolve()).is_dir():
            raise UserError(f"--config-dir: {config_dir} is not a folder")
        folders += [top, *(top / group for group in PARTS if (top / group).is_dir())]
    searched[:] = dict.fromkeys(map(str, folders))
    sys.path += [name for name in searched if name not in sys.path]
