"""A text table as people and spreadsheets really save it."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from worldsweep.analysis.readers.external.columns import KNOWN, key
from worldsweep.analysis.results import ReportError, listing

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 50_000_000, 5_000, 10_000_000
OPENING_ROWS = 50  # the header is looked for among this many rows that are not empty
ONE_COLUMN = "\x1f"  # the delimiter of a file that has none

NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?%?")  # noqa: RUF001
NOT_FINITE = re.compile(r"[-+−]?(nan|inf|infinity|n/?a|null|none|#\S+)", re.IGNORECASE)
MEAN_AND_SPREAD = re.compile(r"[-+−]?[\d.,]+%?\s*(±|\+/?-|\$?\\pm\$?)\s*[\d.,]+%?")
SPACED_NUMBERS = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?( +[-+]?[\d.]+([eE][-+]?\d+)?)+")
WITH_DOT = r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
WITH_COMMA = r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?"


@dataclass
class Sheet:
    path: Path
    cells: (
        pd.DataFrame
    )  # stripped text, indexed by row of the file. Columns without a name are called #1, #2…
    preamble: list[str]  # the lines above the header
    delimiter: str
    decimal: str | None

    def column(self, *names: str) -> str | None:
        """The first of `names` that the table has, however it is cased and spaced."""
        for name in names:
            found = [column for column in self.cells if key(str(column)) == key(name)]
            if name in found or len(found) == 1:
                return name if name in found else str(found[0])
            if found:
                raise ReportError(f"{self.path}: the columns {listing(found)} could each be '{name}'")
        return None

    def required(self, name: str) -> str:
        if found := self.column(name):
            return found
        raise ReportError(f"{self.path} has no column '{name}'. Its columns: {listing(self.cells, 40)}")

    def fault(self, row: object, text: str) -> ReportError:
        return ReportError(f"{self.path}, row {row}: {text}")

    def numbers(self, cells: "pd.Series[str]", what: str) -> "pd.Series[float]":
        """Every one of `cells` as a finite number, or else an error that names the first that is not."""
        values = pd.to_numeric(cells, errors="coerce").astype(float)
        if values.isna().any() or self.decimal == "," or self.delimiter == ";":
            values = self._local_numbers(cells)
        if (bad := ~np.isfinite(values.to_numpy())).any():
            text = cells.iloc[bad.argmax()]
            problem = f"'{text[:40]}' is not a finite number" if text else "is empty"
            raise self.fault(cells.index[int(bad.argmax())], f"the {what} {problem}")
        return values

    def _local_numbers(self, cells: "pd.Series[str]") -> "pd.Series[float]":
        """With a decimal comma, thousands separators, a typographic minus or a per cent sign."""
        # In a file of one column, a plain space is more likely to part two columns.
        grouping = "'\u2019\u00a0\u202f" + " " * (self.delimiter != ONE_COLUMN)
        percent = cells.str.endswith("%")
        text = cells.str.replace("−", "-").str.replace(
            rf"(?<=\d)[{grouping}](?=\d{{3}})|\s?%$", "", regex=True
        )
        dot, comma = text.str.fullmatch(WITH_DOT), text.str.fullmatch(WITH_COMMA)
        decimal = self.decimal
        if decimal is None and (dot & ~comma).any() and (comma & ~dot).any():
            row, other = int((comma & ~dot).argmax()), int((dot & ~comma).argmax())
            raise self.fault(
                cells.index[row],
                f"'{cells.iloc[row]}' has a decimal comma, but '{cells.iloc[other]}' in row "
                f"{cells.index[other]} has a decimal point",
            )
        if decimal is None and not (dot ^ comma).any():
            commas = dot & text.str.contains(",")
            if (commas.any() and self.delimiter != ";") or (
                self.delimiter == ";" and text[dot].str.contains(r"\.").any()
            ):
                row = int((dot & text.str.contains(r"[.,]")).argmax())
                raise self.fault(
                    cells.index[row],
                    f"'{cells.iloc[row]}' may be a fraction or a number of thousands: add --decimal . or "
                    "--decimal ,",
                )
            decimal = "," if commas.any() else "."
        if (decimal or ("," if (comma & ~dot).any() else ".")) == ",":
            text = text.where(comma).str.replace(".", "").str.replace(",", ".")
        else:
            text = text.where(dot).str.replace(",", "")
        return pd.to_numeric(text).astype(float) / np.where(percent, 100, 1)


def read_sheet(path: Path, decimal: str | None = None) -> Sheet:
    if path.stat().st_size > MAX_BYTES:
        raise ReportError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise ReportError(f"{path} is not a text table. Save it as CSV")
    return parse_sheet(path, text, decimal)


def parse_sheet(path: Path, text: str, decimal: str | None) -> Sheet:
    lines = re.split(r"\r*\n|\r", text.lstrip("\ufeff").rstrip("\x1a"))
    opening = dict(
        islice(((n, line) for n, line in enumerate(lines) if re.search(r"[^\s,;\"]", line)), OPENING_ROWS)
    )
    try:
        delimiter, rows = _split(opening)
        _refuse_other_layouts(path, rows)
        header = _header(path, rows)
        first = min(rows) if header is None else header + 1
        names = [] if header is None else rows[header]
        width = max(len(names), max((line.count(delimiter) for line in lines[first:]), default=0) + 1)
        if width > MAX_COLUMNS or width * len(lines) > MAX_CELLS:
            raise ReportError(f"{path} is past the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells")
        cells = pd.read_csv(
            io.StringIO("\n".join(lines[first:]) + "\n"),
            sep=delimiter,
            names=range(width),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ReportError(f"{path} cannot be read as a table: {error}") from None
    cells.index += first + 1
    cells = cells.apply(lambda column: column.fillna("").str.strip())
    return Sheet(path, _named(path, cells, names), lines[: header or 0], delimiter, decimal)


def _split(opening: dict[int, str]) -> tuple[str, dict[int, list[str]]]:
    """The delimiter, and the opening rows cut by it."""
    lines = {n: line for n, line in opening.items() if not re.match(r"\s*\"?#[\s{]|\"?sep=", line)}

    def cut(delimiter: str) -> dict[int, list[str]]:
        cells = (
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines.values()
        )
        return {n: [cell.strip() for cell in row] for n, row in zip(lines, cells, strict=True)}

    for delimiter in "\t;|,":
        rows = cut(delimiter)
        wide = [n for n, row in rows.items() if len(row) > 1]
        data = [n for n in wide if any(map(NUMERIC.fullmatch, rows[n]))]
        # "-929,5" is one number, unless a row of names with a comma stands right above it.
        if delimiter == "," and data and all(NUMERIC.fullmatch(lines[n].strip()) for n in data):
            above = [n for n in wide if n < data[0]]
            if not above or (data[0] - above[-1] > 1 and ", " in lines[above[-1]]):
                break
        if (data and len(wide) > 1) or (wide and len(wide) == len(rows)):
            return delimiter, rows
    return ONE_COLUMN, cut(ONE_COLUMN)


def _refuse_other_layouts(path: Path, rows: dict[int, list[str]]) -> None:
    cells = [(number + 1, cell) for number, row in rows.items() for cell in row]
    if means := [(number, cell) for number, cell in cells if MEAN_AND_SPREAD.fullmatch(cell)]:
        raise ReportError(
            "{}, row {}: these are means, such as '{}', and a test needs each seed's own score".format(
                path, *means[0]
            )
        )
    if len(cells) == len(rows) > 1 and all(SPACED_NUMBERS.fullmatch(cell) for _, cell in cells[1:]):
        raise ReportError(
            f"{path} has numbers with only spaces between them, which does not say whether a column is a "
            "seed, a step or a condition. Separate them with commas, and name the columns in a first row"
        )


def _header(path: Path, rows: dict[int, list[str]]) -> int | None:
    """The row of names: of those above the first number, the one with the most usual names, or the widest."""
    candidates: dict[int, tuple[int, int]] = {}
    for number, row in rows.items():
        known = sum(key(cell) in KNOWN for cell in row)
        if any(NUMERIC.fullmatch(cell) or NOT_FINITE.fullmatch(cell) for cell in row):
            if known and not any(usual for usual, _ in candidates.values()) and len(row) > 1:
                return number  # conditions named by numbers, as learning rates are
            break
        candidates[number] = (known, sum(map(bool, row)))
    else:
        if len(rows) < 2:
            raise ReportError(f"{path} holds no scores")
    if not candidates:
        return None
    best = [number for number, rank in candidates.items() if rank == max(candidates.values())]
    if len(best) > 1 and best[-1] - best[-2] == 1 and not candidates[best[-1]][0]:
        raise ReportError(
            f"{path}, rows {best[-2] + 1} and {best[-1] + 1}: either could be the header, and the second "
            "is not numbers. Leave an empty row under a title"
        )
    return best[0] if candidates[best[0]][0] else best[-1]


def _named(path: Path, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Without empty rows and columns, comments, and the header's repeats, as in joined files."""
    names = names + [""] * (cells.shape[1] - len(names))
    texts = cells.to_numpy(object)
    filled = texts != ""
    keep = (
        filled.any(1)
        & ~cells[0].str.match(r"#(\s|$)").to_numpy(bool)
        & ~(texts == np.array(names, object)).all(1)
    )
    columns, rows = [n for n, name in enumerate(names) if name or filled[keep, n].any()], cells.index[keep]
    cells = pd.DataFrame(texts[keep][:, columns], rows, [names[n] or f"#{n + 1}" for n in columns], dtype=str)
    if cells.empty:
        raise ReportError(f"{path} holds no scores")
    if cells.columns.has_duplicates:
        raise ReportError(f"{path} has two columns named '{cells.columns[cells.columns.duplicated()][0]}'")
    last_named = max((n for n, name in enumerate(names) if name), default=0)
    if beyond := [n for n in columns if n > last_named]:
        row = rows[filled[keep, beyond[0]].argmax()]
        raise ReportError(f"{path}, row {row}: it has more cells than the header has names")
    return cells
