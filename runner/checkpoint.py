"""Checkpoints: one file of state, replaced whole, which lists pieces of replay that are written once.

The new pieces of a save share a file, since a cluster's file system pays for each file whatever its size.
"""

import io
import logging
import pickle
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldsweep.agents.base import Piece
from worldsweep.store.errors import Damaged, UserError
from worldsweep.store.folder import RunFolder
from worldsweep.store.format import FORMAT, check_format
from worldsweep.store.lease import Lease
from worldsweep.store.migrations import migrated_state

log = logging.getLogger(__name__)

FILE_BYTES = 1 << 26  # of pieces, after which another file is begun
UNMISTAKABLE = 8  # characters, which do not turn up among the weights by chance


class Unstorable(UserError):
    pass


class Checkpoint:
    """The state before the latest is kept too, until training ends, in case the latest gets damaged."""

    def __init__(self, lease: Lease, secrets: Iterable[str] = ()) -> None:
        self.secrets = [each for each in secrets if len(each) >= UNMISTAKABLE]
        self.lease, folder = lease, RunFolder(lease.folder)
        self.path, self.previous = folder.checkpoint, folder.previous_checkpoint
        # A piece that the state does not list is left from a save cut short, and is not to be trusted.
        self.listed: dict[str, str] = {}  # each piece's file, which is named after its last piece
        self.latest: bytes | None = None

    def save(self, state: dict[str, Any], pieces: Mapping[str, Piece], final: bool = False) -> None:
        if not self.latest:
            self.path.parent.mkdir(exist_ok=True)
        files = self.listed | self._write({name: pieces[name] for name in pieces if name not in self.listed})
        listed = {name: files[name] for name in pieces}
        content = _encode({"format": FORMAT, "pieces": [*listed], "files": [*listed.values()], **state})
        _check_loads(content)
        if any(secret.encode() in content for secret in self.secrets):
            raise UserError("a state_dict holds one of the secrets among the settings. Leave it out")
        needed = {self.path, *map(self._file, listed.values())}
        if self.latest and not final:
            self.lease.write(self.previous, self.latest)
            needed |= {self.previous, *map(self._file, self.listed.values())}
        self.lease.write(self.path, content)
        self.listed, self.latest = listed, content
        for stale in sorted({self.previous, *self.path.parent.glob("replay-*.pt")} - needed):
            self.lease.remove(stale)

    def _write(self, pieces: Mapping[str, Piece]) -> dict[str, str]:
        """Gives each one's file."""
        files, batch, size = dict[str, str](), dict[str, Piece](), 0
        for count, (name, piece) in enumerate(pieces.items(), 1):
            # Saving a view would save the whole replay behind it.
            batch[name] = {key: value.to("cpu", copy=True) for key, value in piece.items()}
            size += sum(value.nbytes for value in piece.values())
            if size >= FILE_BYTES or count == len(pieces):
                self.lease.write(self._file(name), _encode([*batch.items()]))
                files, batch, size = files | dict.fromkeys(batch, name), {}, 0
        return files

    def load(self) -> tuple[dict[str, Any], Iterator[Piece]] | None:
        """The state and its replay."""
        if not self.path.exists() and not self.previous.exists():
            return None
        try:
            return self._load(self.path)
        except Damaged as error:
            if not self.previous.exists():
                raise
            log.warning("%s. Going on from the checkpoint before", str(error).partition(". Restore")[0])
            return self._load(self.previous)

    def _load(self, path: Path) -> tuple[dict[str, Any], Iterator[Piece]]:
        state = read_state(path)
        listed = dict(zip(state["pieces"], state.get("files", state["pieces"]), strict=True))
        for file in {*listed.values()}:
            _verify(self._file(file))
        self.listed, self.latest = listed, path.read_bytes()
        return state, self._pieces(listed)

    def _pieces(self, listed: dict[str, str]) -> Iterator[Piece]:
        for file, names in groupby(listed, listed.__getitem__):
            content = _read(self._file(file))
            pieces = (
                dict(content) if isinstance(content, list) else {file: content}
            )  # format 1 has one in each
            yield from (pieces[name] for name in names)

    def _file(self, name: str) -> Path:
        return self.path.with_name(f"replay-{name}.pt")


def read_state(path: Path) -> dict[str, Any]:
    _verify(path)
    state = _read(path)
    check_format(state.get("format"), path)
    return migrated_state(state)


def position_of(state: dict[str, Any]) -> dict[str, int]:
    """Its step and its update, with those of the run that it started from."""
    return {key: earlier + state["training"][key] for key, earlier in state["earlier"].items()}


def round_trip(state: Any) -> Any:
    """As a checkpoint would give it back."""
    return _check_loads(_encode(state))


def _from_bytes(dtype: str, shape: tuple[int, ...] | None, content: Tensor) -> Any:
    """NumPy refuses to make objects in this way. A scalar has no shape."""
    values = np.frombuffer(content.numpy().tobytes(), dtype)
    return values[0] if shape is None else values.reshape(shape).copy()


FROM_BYTES = (_from_bytes, f"{__name__}._from_bytes")  # checkpoints hold this name


class _Pickler(pickle.Pickler):
    """NumPy's own pickles can run code, so its numbers are written as bytes."""

    def reducer_override(self, value: Any) -> Any:
        if (
            not (type(value) is np.ndarray or isinstance(value, np.generic))
            or value.dtype.kind not in "biufc"
        ):
            return NotImplemented
        content = torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
        return _from_bytes, (value.dtype.str, value.shape if isinstance(value, np.ndarray) else None, content)


def _encode(content: Any) -> bytes:
    """In memory first, since torch would report a full disk as a fault of its own."""
    try:
        torch.save(content, buffer := io.BytesIO(), SimpleNamespace(__name__=__name__, Pickler=_Pickler))
    except (pickle.PickleError, TypeError, AttributeError) as error:
        raise _unstorable(error) from None
    return buffer.getvalue()


def _decode(source: Path | io.BytesIO) -> Any:
    with torch.serialization.safe_globals([FROM_BYTES]):
        return torch.load(source, map_location="cpu", weights_only=True)


def _check_loads(content: bytes) -> Any:
    try:
        return _decode(io.BytesIO(content))
    except pickle.UnpicklingError as error:
        raise _unstorable(error) from None


def _unstorable(error: Exception) -> Unstorable:
    cause = found[1] if (found := re.search(r"GLOBAL (\S+)", str(error))) else str(error)[:160]
    return Unstorable(
        f"state_dict and experience may hold only tensors and plain Python values, "
        f"or NumPy's numbers: not {cause}"
    )


def _verify(path: Path) -> None:
    """torch.load ignores the checksums that torch.save writes."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise _damaged(path) from error


def _read(path: Path) -> Any:
    try:
        return _decode(path)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> Damaged:
    return Damaged(
        f"{path} is missing, damaged, or holds more than tensors and plain values. "
        f"Restore it, or move {path.parents[1]} out of the study, and its sweep makes the run again"
    )
