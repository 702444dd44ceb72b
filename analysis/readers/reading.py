"""Finding what there is to read under the paths that a user gives."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from worldsweep.analysis.options import ALL, Reading
from worldsweep.analysis.readers.diagnostics import unequal_steps
from worldsweep.analysis.readers.experiments import Record
from worldsweep.analysis.readers.external.containers import CONTAINER
from worldsweep.analysis.readers.external.files import SUFFIXES, read_files
from worldsweep.analysis.readers.studies import read_studies
from worldsweep.analysis.reporting.output import MANIFEST
from worldsweep.analysis.results import RUN, ReportError, Results, listing, natural, plain_tasks, tasks_called
from worldsweep.analysis.selection import Selection, still_missing, tested_after_training
from worldsweep.analysis.stats.decisions import Decision
from worldsweep.store.folder import is_run

MAX_SOURCES, MAX_CONDITIONS, MAX_TASKS = 20_000, 200, 200
SET_ASIDE = "_superseded"
NOT_DATA = re.compile(r"[._~].*|(readme|licen[cs]e|notes|requirements)\b.*", re.IGNORECASE)


def read(paths: Iterable[str | Path], reading: Reading | None = None, *, decided: bool = True) -> Results:
    """The scores and curves in studies, in other tools' files, or in both.

    `decided=False` passes over the rules that `worldsweep decide` left in a study.
    """
    reading = reading or Reading()
    runs, files, passed_over = find_sources([Path(path) for path in paths])
    studies = {run.parents[1] for run in runs}
    decisions = {study: found for study in sorted(studies) if decided and (found := Decision.read(study))}
    experiment = Record.read(min(studies)) if len(studies) == 1 else None
    as_decided = len(studies) == 1 and not files and reading.unit == "seed" and reading.step is None
    decision = decisions.get(min(studies)) if as_decided else None
    declared = (decision and decision.metric) or (experiment and experiment.design.metric)
    reading = replace(reading, metric=reading.metric or declared or None)
    if files and reading.x_axis not in (None, "steps"):
        raise ReportError(
            f"other tools' curves are read over steps, so they take no --x-axis {reading.x_axis}"
        )
    parts = [read_studies(runs, replace(reading, x_axis="steps") if files else reading)] if runs else []
    parts += [_with_shared_runs(read_files(files, reading), reading)] if files else []
    external = tuple(parts[-1].scores["condition"].unique()) if files else ()
    results = parts[0] if len(parts) == 1 else _joined(*parts)
    if passed_over:
        results.notes.append(f"Files inside a study are read only when named, so not {listing(passed_over)}.")
    results = experiment.applied(results) if experiment else results
    tasks = tasks_called(reading.tasks, results.scores["task"], results.origins.values())
    follows = decision and set(decision.scored.split(" or ")) <= set(results.metric.split(" or "))
    if decision and tasks and not set(chain(*decision.groups(results))) <= set(tasks):
        follows = False  # its verdicts are about other tasks too
    if len(studies) == 1 and decisions:
        results.paired = decisions[min(studies)].rules.paired
    looks = max((each.rules.looks for each in decisions.values()), default=1)
    missing = still_missing(results.missing, results.scores) if reading.unit == "seed" else ()
    shared = tuple(group for group in results.shared if len(group) > 1)
    references = tuple((task, *pair) for task, pair in results.references.items())
    (selection := Selection(missing, looks, shared, external, references)).mark(results.scores)
    if decision and follows:
        results.standing = decision.standing(results)
    elif looks > 1:
        results.notes.append(
            f"Seeds were added to {listing(study.name for study in decisions)} until it was decided, which "
            f"makes fixed-sample tests too ready to find a difference. So each verdict here needs a p "
            f"that is {looks} times as small. A report on it alone, by its own scores, has more power."
        )

    if tasks:
        results.scores = results.scores[results.scores["task"].isin(tasks)]
        selection._replace(missing=tuple(each for each in missing if each.task in tasks)).mark(results.scores)
        results.curves = results.curves[results.curves["task"].isin(tasks)]
        results.measures = results.measures[results.measures["task"].isin(tasks)]
        results.primary = tuple(
            each for each in results.primary if dict(each.samples()).keys() <= {*tasks, ALL}
        )
    if runs and (files or isinstance(reading.step, float | int)):
        results.notes += unequal_steps(results)
    results.notes = list(dict.fromkeys(results.notes))
    for column, limit in (("condition", MAX_CONDITIONS), ("task", MAX_TASKS)):
        if (count := results.scores[column].nunique()) > limit:
            raise ReportError(f"{count} {column}s are past the limit of {limit}")
    columns = [
        column for column in (*RUN, "score", "diverged", "step", "episode") if column in results.scores
    ]
    results.scores = results.scores[columns].reset_index(drop=True)
    return results


def find_sources(paths: list[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    """Run folders, other tools' files, and loose files among run folders. Each is found once."""
    runs: dict[Path, Path] = {}
    files: dict[Path, Path] = {}
    passed_over = []
    for path in paths:
        if not path.exists():
            raise ReportError(f"{path} does not exist")
        own_runs, own_files = _search(path) if path.is_dir() else ([], [path])
        if not own_runs and not own_files:
            raise ReportError(
                f"{path} holds no runs, and no files ending in {', '.join(SUFFIXES)}, .xlsx or .json"
            )
        runs |= {run.resolve(): run.absolute() for run in own_runs}
        if own_runs:
            passed_over += own_files
        else:
            files |= {file.resolve(): file for file in own_files}
    if not runs and not files:
        raise ReportError("there is nothing to read")
    return list(runs), list(files.values()), [file for file in passed_over if file.resolve() not in files]


def _search(top: Path) -> tuple[list[Path], list[Path]]:
    """Workbooks, JSON and events often lie beside other results, so they count only where there are none."""
    runs, files, containers, seen = [], [], list[Path](), set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        here = Path(folder)
        a_run = "status.json" in names and is_run(here.resolve())
        if here.resolve() in seen or a_run or (MANIFEST in names and here != top):
            runs += [here] if a_run else []
            subfolders.clear()
            continue
        seen.add(here.resolve())
        subfolders[:] = sorted(
            (name for name in subfolders if name != SET_ASIDE and name[0] != "." and name != "__MACOSX"),
            key=natural,
        )
        data = [here / name for name in sorted(names, key=natural) if not NOT_DATA.fullmatch(name)]
        files += [file for file in data if file.name.casefold().endswith(SUFFIXES)]
        containers += [file for file in data if CONTAINER.fullmatch(file.name)][
            : MAX_SOURCES + 1 - len(containers)
        ]
        if len(runs) + len(files) > MAX_SOURCES:
            raise ReportError(f"{top} holds more than {MAX_SOURCES} runs and files, which is the limit")
    if runs or files:
        return runs, files
    if len(containers) > MAX_SOURCES:
        raise ReportError(f"{top} holds more than {MAX_SOURCES} files, which is the limit")
    return [], [file for file in containers if "tfevents" in file.name] or containers


def _with_shared_runs(results: Results, reading: Reading) -> Results:
    tasks = tuple(results.scores["task"].unique())
    results.shared = [tasks] if reading.shared_runs else tested_after_training(tasks)
    if not results.shared and len(plain_tasks(tasks)) > 1 and reading.unit == "seed":
        results.notes.append(
            "Each task in the files is taken to have runs of its own. If one trained run was scored on "
            "several, add --shared-runs."
        )
    return results


def _joined(ours: Results, theirs: Results) -> Results:
    """Files that name no task are taken to be about the study's only one."""
    tasks = ours.scores["task"].unique()
    if len(tasks) == 1:
        for table in (theirs.scores, theirs.curves):
            table["task"] = table["task"].replace("default", tasks[0])
        theirs.missing = [
            each._replace(task=tasks[0]) if each.task == "default" else each for each in theirs.missing
        ]
    if shared := set(ours.scores["condition"]) & set(theirs.scores["condition"]):
        raise ReportError(f"'{min(shared)}' is a condition both of the runs and of the files: give only one")
    unchecked = "Episodes" if "step" in theirs.scores else "Budgets and episodes"
    return replace(
        ours,
        scores=pd.concat([ours.scores, theirs.scores], ignore_index=True),
        curves=ours.curves if theirs.curves.empty else pd.concat([ours.curves, theirs.curves]),
        left_out=ours.left_out + theirs.left_out,
        notes=[
            *ours.notes,
            *theirs.notes,
            f"{unchecked} are not checked between the runs and the other files.",
        ],
        missing=ours.missing + theirs.missing,
        shared=ours.shared + theirs.shared,
    )


def default_folder(paths: list[Path]) -> Path:
    """A study holds its own report. Any other goes in the working folder."""
    is_study = len(paths) == 1 and any(paths[0].glob("*/seed*/status.json"))
    return paths[0] / "report" if is_study else Path("report")
