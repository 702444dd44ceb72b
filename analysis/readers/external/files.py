"""From other tools' files to one table of observations."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.readers.external import sb3, wandb_exports
from worldsweep.analysis.readers.external.containers import CONTAINER, read_container
from worldsweep.analysis.readers.external.naming import name_sources
from worldsweep.analysis.readers.external.scoring import score_observations
from worldsweep.analysis.readers.external.sheet import Sheet, read_sheet
from worldsweep.analysis.readers.external.tables import read_table
from worldsweep.analysis.results import ReportError, Results, listing

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".npz")
BESIDE_A_RUN = ("progress.csv", "log.txt", "command.txt")  # what Stable-Baselines3 also leaves there


@dataclass
class Source:
    place: Path  # what names it: the file, or the folder of a run that Stable-Baselines3 made
    file: Path
    table: pd.DataFrame
    metric: str


def read_files(files: list[Path], reading: Reading) -> Results:
    results = Results(pd.DataFrame())
    sources = _sources(files, reading, results)
    run_folders = {source.place for source in sources if source.place != source.file.resolve()}
    unnamed = [source.place for source in sources if "condition" not in source.table]
    names = name_sources(unnamed, run_folders) if unnamed else {}
    tables = []
    for source in sources:
        table = source.table
        table = table.assign(
            **{role: name for role, name in names.get(source.place, {}).items() if role not in table}
        )
        if "seed" not in table:  # a curve or a list of episodes is one run. Otherwise each row is
            whole = "step" in table or "episode" in table
            table["seed"] = source.place.stem if whole else None
        tables.append(table.assign(file=str(source.file), row=table.index))
    observations = pd.concat(tables, ignore_index=True)
    for role in ("task", "step", "episode"):
        if role in observations and (absent := observations[role].isna()).any():
            files_with, without = (observations["file"][rows].iloc[0] for rows in (~absent, absent))
            raise ReportError(
                f"{files_with} gives each score's {role} and {without} does not, so they cannot be compared"
            )

    metrics = list(dict.fromkeys(source.metric for source in sources))
    results.metric = metrics[0] if len(metrics) == 1 else "score"
    if len(metrics) > 1:
        results.notes.append(f"The files' scores have different names: {listing(metrics)}.")
    score_observations(observations, reading, results)
    return results


def _sources(files: list[Path], reading: Reading, results: Results) -> list[Source]:
    sources = []
    monitors: dict[Path, list[Sheet]] = {}
    evaluated = {file.parent for file in files if file.name == "evaluations.npz"}
    monitored = {file.parent for file in files if file.name.endswith("monitor.csv")}
    for file in files:
        place = file.resolve()
        if file.parent in evaluated | monitored and file.name in BESIDE_A_RUN:
            continue
        if file.suffix.casefold() == ".npz":
            place = place.parent if file.name == "evaluations.npz" else place
            sources.append(Source(place, file, *sb3.read_evaluations(file, reading)))
        elif "tfevents" in file.name:
            if place.parent not in {source.place for source in sources}:
                found = read_table(read_container(file, reading.decimal), reading, results.notes)
                sources.append(Source(place.parent, file, *found))
        elif file.parent in evaluated and file.name.endswith("monitor.csv"):
            results.notes.append("Where a run has an evaluations.npz, its monitor.csv is not used.")
        elif sb3.is_monitor(
            sheet := (read_container if CONTAINER.fullmatch(file.name) else read_sheet)(file, reading.decimal)
        ):
            own_folder = file.name.removesuffix("monitor.csv").rstrip(".") in ("", *map(str, range(1024)))
            monitors.setdefault(place.parent if own_folder else place, []).append(sheet)
        elif wandb_exports.is_chart(sheet):
            sources.append(Source(place, file, *wandb_exports.read_chart(sheet, reading, results.notes)))
        elif wandb_exports.is_runs_table(sheet):
            found = wandb_exports.read_runs_table(sheet, reading, results.notes, results.left_out)
            sources.append(Source(place, file, *found))
        else:
            if (
                sheet.column("wall_time") and sheet.cells.shape[1] == 3
            ):  # one run, downloaded from TensorBoard
                place = place.with_name(re.sub(r"^run-(.+)-tag-.*", r"\1", place.stem))
            sources.append(Source(place, file, *read_table(sheet, reading, results.notes)))
    for place, sheets in monitors.items():
        sources.append(Source(place, sheets[0].path, *sb3.read_monitors(sheets, reading, results.notes)))
    return sources
