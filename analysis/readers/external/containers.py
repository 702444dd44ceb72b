"""Tables that are not text: workbooks, JSON and TensorBoard's events. Each is read by its own library."""

import gzip
import json
import re
import zipfile
import zlib
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd

from worldsweep.analysis.readers.external.sheet import MAX_BYTES, MAX_CELLS, Sheet, parse_sheet
from worldsweep.analysis.results import ReportError, listing

CONTAINER = re.compile(r".*\.(xlsx|jsonl?(\.gz)?)|.*tfevents.*", re.IGNORECASE)
MOST_UNPACKED = 4 * MAX_BYTES


def read_container(path: Path, decimal: str | None) -> Sheet:
    try:
        if "tfevents" in path.name:
            text = _events(path).to_csv(index=False, sep="\t", na_rep="nan")
        elif path.suffix.casefold() == ".xlsx":
            text = _workbook(path).to_csv(index=False, sep="\t", header=False)
        else:
            text = _json(path).to_csv(index=False, sep="\t")
    except (
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
        EOFError,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        ParseError,
    ) as error:
        raise ReportError(f"{path} cannot be read as a table: {error}") from None
    return parse_sheet(path, text, decimal)


def _workbook(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    read = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    if len(filled := {name: cells for name, cells in read.items() if not cells.empty}) > 1:
        raise ReportError(
            f"{path} has several sheets ({listing(filled)}). Save the one with the scores by itself"
        )
    return next(iter(filled.values()), pd.DataFrame())


def _json(path: Path) -> pd.DataFrame:
    """A list of records, or one on each line. In DreamerV3's, "xs" and "ys" hold a run's steps and scores."""
    with gzip.open(path) if path.suffix.casefold() == ".gz" else path.open("rb") as file:
        _check_size(path, len(content := file.read(MOST_UNPACKED + 1)))
    load = partial(json.loads, parse_constant=str)  # NaN stays a word, unlike null or a missing key
    if ".jsonl" in path.name.casefold():
        table = pd.DataFrame([load(line) for line in content.splitlines() if line.strip()], dtype=object)
    else:
        table = pd.DataFrame(load(content), dtype=object)
    table = table.rename(columns={"xs": "step", "ys": "score"})
    lists = [name for name in table if table[name].map(lambda cell: isinstance(cell, list)).all()]
    if lists and table[lists[0]].map(len).sum() * table.shape[1] > MAX_CELLS:
        raise ReportError(f"{path} is past the limit of {MAX_CELLS:,} cells")
    return table.explode(lists) if lists else table


def _events(path: Path) -> pd.DataFrame:
    """The scalars in all the event files of its folder, of which a run makes one each time that it starts."""
    try:
        from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise ReportError(f"reading {path} needs TensorBoard: pip install tensorboard") from None
    # It keeps every scalar, and one of each picture or histogram.
    events = EventAccumulator(
        str(path.parent), {"tensors": 1}, {"scalars": 0}, purge_orphaned_data=False
    ).Reload()
    tags = [
        tag
        for tag in events.Tags()["tensors"]
        if events.SummaryMetadata(tag).plugin_data.plugin_name == "scalars"
    ]
    rows = [
        (tag, each.step, make_ndarray(each.tensor_proto).item())
        for tag in tags
        for each in events.Tensors(tag)
    ]
    return pd.DataFrame(rows, columns=["tag", "step", "value"])


def _check_size(path: Path, size: int) -> None:
    if size > MOST_UNPACKED:
        raise ReportError(f"{path} unpacks to more than the limit of {MOST_UNPACKED // 10**6} MB")
