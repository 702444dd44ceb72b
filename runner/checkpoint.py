"""Checkpoints: one file of state, replaced whole, which lists pieces of replay that are written once."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from worldsweep.agents.base import Piece
from worldsweep.runner.config import UserError
from worldsweep.runner.files import FORMAT, check_format, replacing


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        # A piece that the state does not list is left from a save cut short, and is not to be trusted.
        self.listed: list[str] = []

    def save(self, state: dict[str, Any], pieces: Mapping[str, Piece]) -> None:
        self.path.parent.mkdir(exist_ok=True)
        for name in pieces.keys() - self.listed:
            # Saving a view would save the whole replay behind it.
            _write({key: value.clone() for key, value in pieces[name].items()}, self._piece(name))
        _write({"format": FORMAT, "pieces": list(pieces), **state}, self.path)
        self.listed = list(pieces)
        for stale in set(self.path.parent.glob("replay-*.pt")) - set(map(self._piece, pieces)):
            stale.unlink()

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        state = _read(self.path)
        check_format(state.get("format"), self.path)
        self.listed = state["pieces"]
        return state

    def pieces(self) -> Iterator[Piece]:
        return (_read(self._piece(name)) for name in self.listed)

    def _piece(self, name: str) -> Path:
        return self.path.with_name(f"replay-{name}.pt")


def _write(content: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        torch.save(content, file)


def _read(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load ignores the checksums that torch.save writes
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, zipfile.BadZipFile, RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{path} is missing, damaged, or holds more than tensors and plain values. "
            f"Restore it, or delete {path.parent} to start this run again"
        ) from error
