"""Stable-Baselines3's evaluations.npz and monitor.csv."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.readers.external.sheet import MAX_BYTES, Sheet
from worldsweep.analysis.results import ReportError, listing

WINDOW = 100  # episodes, as in the rollout/ep_rew_mean that Stable-Baselines3 logs
ARRAYS = {"return": "results", "length": "ep_lengths", "success": "successes"}
COLUMNS = {"return": "r", "length": "l", "success": "is_success"}


def read_evaluations(path: Path, reading: Reading) -> tuple[pd.DataFrame, str]:
    metric = reading.metric or "return"
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ReportError(f"{path} unpacks to more than the limit of {MAX_BYTES // 10**6} MB")
        with np.load(path, allow_pickle=False) as arrays:
            if "timesteps" in arrays and ARRAYS.get(metric, metric) not in arrays:
                raise ReportError(f"{path} has no '{metric}'. It holds {listing(arrays)}")
            steps = arrays["timesteps"].astype(float)
            scores = arrays[ARRAYS.get(metric, metric)].astype(float).reshape(len(steps), -1)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, MemoryError) as error:
        raise ReportError(f"{path} is not a whole evaluations.npz: {error}") from None
    rows, episodes = np.indices(scores.shape).reshape(2, -1)
    if (bad := ~np.isfinite(scores.ravel() + steps[rows])).any():
        raise ReportError(f"{path}, row {rows[bad][0] + 1}: a {metric} is not a finite number")
    columns = {"step": steps[rows], "episode": episodes.astype(str), "score": scores.ravel()}
    return pd.DataFrame(columns, index=rows + 1), metric


def is_monitor(sheet: Sheet) -> bool:
    return all(sheet.column(name) for name in "rlt")


def read_monitors(sheets: list[Sheet], reading: Reading, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """The files of one run: one for each of its parallel environments."""
    if reading.unit == "episode":
        raise ReportError(f"{sheets[0].path} holds training episodes of a changing model: use --unit seed")
    metric = reading.metric or "return"
    episodes = pd.concat(_episodes(sheet, COLUMNS.get(metric, metric)) for sheet in sheets)
    episodes = episodes.sort_values("time", kind="stable")
    notes.append(
        f"A monitor.csv holds training episodes. Each score from one is the mean of the latest {WINDOW}."
    )
    curve = episodes.assign(
        step=episodes["length"].cumsum(), score=episodes["score"].rolling(WINDOW, 1).mean()
    )
    return curve[["step", "score"]], metric


def _episodes(sheet: Sheet, score: str) -> pd.DataFrame:
    """A file's clock counts from its "t_start", and from 0 again each time that its run was resumed."""
    cells = {"score": score, "length": "l", "time": "t"}
    episodes = pd.DataFrame(
        {
            name: sheet.numbers(
                sheet.cells[sheet.required(column)].replace({"True": "1", "False": "0"}), name
            )
            for name, column in cells.items()
        }
    )
    start = re.search(r"t_start\W+(\d+\.?\d*)", " ".join(sheet.preamble))
    before_restarts = episodes["time"].shift().where(episodes["time"].diff() < 0, 0).cumsum()
    return episodes.assign(time=episodes["time"] + before_restarts + float(start[1] if start else 0))
