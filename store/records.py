"""metrics.jsonl and episodes.csv, which a resumed run cuts back to its checkpoint."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from worldsweep.store.errors import UserError
from worldsweep.store.lease import Lease

METRICS, EPISODES = "metrics.jsonl", "episodes.csv"
COLUMNS = ("step", "update", "split", "task", "episode", "return", "success", "length")


class Records:
    def __init__(self, lease: Lease, sizes: Mapping[str, int] | None) -> None:
        """`sizes` is what `flush` gave at the checkpoint. Without it the files start afresh."""
        kept = {METRICS: b"", EPISODES: ",".join(COLUMNS).encode() + b"\n"}
        for name, size in (sizes or {}).items():
            path = lease.folder / name
            kept[name] = path.read_bytes()[:size] if path.exists() else b""
            if len(kept[name]) < size:
                raise UserError(
                    f"{path} is shorter than at the last checkpoint. "
                    "Restore it, or delete the checkpoint folder to start this run again"
                )
        self.files = {name: lease.start_file(lease.folder / name, content) for name, content in kept.items()}
        self.rows = kept[METRICS].count(b"\n")

    def add_metrics(self, row: Mapping[str, float]) -> None:
        self._append(METRICS, json.dumps(row, allow_nan=False) + "\n")
        self.rows += 1

    def add_episodes(self, rows: Iterable[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        csv.DictWriter(text, COLUMNS, lineterminator="\n").writerows(rows)
        self._append(EPISODES, text.getvalue())

    def flush(self) -> dict[str, int]:
        """Put both files safely on disk, and return their sizes."""
        for file in self.files.values():
            os.fsync(file.fileno())
        return {name: file.tell() for name, file in self.files.items()}

    def _append(self, name: str, text: str) -> None:
        self.files[name].write(text.encode())
        self.files[name].flush()
