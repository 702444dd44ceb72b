"""metrics.jsonl and episodes.csv, which a resumed run cuts back to its checkpoint."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from worldsweep.runner.config import UserError

METRICS, EPISODES = "metrics.jsonl", "episodes.csv"
COLUMNS = ("step", "update", "split", "task", "episode", "return", "success", "length")


class Records:
    def __init__(self, folder: Path, sizes: Mapping[str, int] | None) -> None:
        """`sizes` is what `flush` gave at the checkpoint. Without it the files start afresh."""
        self.folder = folder
        for name in (METRICS, EPISODES):
            size = sizes[name] if sizes else 0
            with (folder / name).open("ab") as file:
                if file.tell() < size:
                    raise UserError(
                        f"{folder / name} is shorter than at the last checkpoint. "
                        "Restore it, or delete the checkpoint folder to start this run again"
                    )
                file.truncate(size)
        if not sizes:
            self._append(EPISODES, ",".join(COLUMNS) + "\n")

    def add_metrics(self, row: Mapping[str, float]) -> None:
        self._append(METRICS, json.dumps(row, allow_nan=False) + "\n")

    def add_episodes(self, rows: Iterable[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        csv.DictWriter(text, COLUMNS, lineterminator="\n").writerows(rows)
        self._append(EPISODES, text.getvalue())

    def flush(self) -> dict[str, int]:
        """Put both files safely on disk, and return their sizes."""
        sizes = {}
        for name in (METRICS, EPISODES):
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())
                sizes[name] = file.tell()
        return sizes

    def _append(self, name: str, text: str) -> None:
        with (self.folder / name).open("ab") as file:
            file.write(text.encode())
