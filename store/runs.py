"""Telling a run's folder from any other."""

import re
from pathlib import Path

FILES = ("status.json", "config.yaml", "metrics.jsonl", "episodes.csv")


def is_run(folder: Path) -> bool:
    """By its name; or, once it has been copied under another, by its files."""
    wanted = FILES[:1] if re.fullmatch(r"seed\d+", folder.name) else FILES
    return folder.parent.name != "evaluations" and all((folder / name).exists() for name in wanted)
