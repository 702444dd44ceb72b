"""The two CSV files that W&B's pages export: a chart's, and the table of runs."""

import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.readers.external.columns import ROLES, key
from worldsweep.analysis.readers.external.naming import split_seed
from worldsweep.analysis.readers.external.sheet import Sheet
from worldsweep.analysis.readers.external.tables import condition_columns, find_roles, keyed
from worldsweep.analysis.results import ReportError, listing

ABOUT_THE_RUN = ("name", "state", "notes", "user", "tags", "created", "runtime", "sweep", "id", "hostname")


def is_chart(sheet: Sheet) -> bool:
    return any(" - " in str(name) and str(name).upper().endswith("__MIN") for name in sheet.cells)


def read_chart(sheet: Sheet, reading: Reading, notes: list[str]) -> tuple[pd.DataFrame, str]:
    columns = [*map(str, sheet.cells)]
    if (
        len(axes := [name for name in columns if " - " not in name and not name.startswith("#")]) != 1
        and not reading.step_column
    ):
        raise ReportError(
            f"{sheet.path}: name its steps with --step-column. Valid choices: {listing(axes or columns)}"
        )
    x = sheet.required(reading.step_column) if reading.step_column else axes[0]
    series = {
        name: name.rpartition(" - ") for name in columns if not name.upper().endswith(("__MIN", "__MAX"))
    }
    series = {name: parts for name, parts in series.items() if parts[0] and parts[2].casefold() != "_step"}
    if grouped := [run for run, _, _ in series.values() if ": " in run]:
        raise ReportError(
            f"{sheet.path} is a grouped export ('{grouped[0]}'): it holds each group's mean, not its seeds. "
            "Turn grouping off in the chart and export it again"
        )
    metrics = list(dict.fromkeys(metric for _, _, metric in series.values()))
    chosen = [metric for metric in metrics if reading.metric is None or key(metric) == key(reading.metric)]
    if len(chosen) != 1:
        raise ReportError(
            f"{sheet.path}: name the score with --metric. Valid choices: {listing(metrics, 40)}"
        )
    runs = {name: run for name, (run, _, metric) in series.items() if metric == chosen[0]}
    stacked = pd.concat({run: sheet.cells[name] for name, run in runs.items()})
    stacked = stacked[stacked != ""]  # each run has a value only at the steps where it logged one
    names, rows = stacked.index.get_level_values(0), stacked.index.get_level_values(1)
    if silent := [run for run in runs.values() if run not in names]:
        notes.append(f"{sheet.path.name} has no {chosen[0]} for {listing(silent)}.")
    table = _from_names(pd.Series(names, index=rows), notes)
    table["step"] = sheet.numbers(sheet.cells[x], "step").loc[rows].to_numpy()
    table["score"] = sheet.numbers(stacked.droplevel(0), "score").to_numpy()
    return table, chosen[0]


def is_runs_table(sheet: Sheet) -> bool:
    return bool(sheet.column("name") and sheet.column("state"))


def read_runs_table(
    sheet: Sheet, reading: Reading, notes: list[str], left_out: list[str]
) -> tuple[pd.DataFrame, str]:
    name, state = sheet.required("name"), sheet.required("state")
    finished = sheet.cells[state].str.casefold() == "finished"
    left_out += [f"{row[name]} is {row[state].lower()}" for _, row in sheet.cells[~finished].iterrows()]
    unfinished, sheet.cells = sheet.cells[~finished], sheet.cells[finished]
    if sheet.cells.empty:
        raise ReportError(f"{sheet.path}: no run is finished")

    keys = [str(column) for column in sheet.cells if key(str(column)) not in ABOUT_THE_RUN]
    scores = [column for column in keys if key(column.rpartition("/")[2]) in (*ROLES["score"], "ep_rew_mean")]
    if not reading.metric and len(scores) != 1:
        raise ReportError(
            f"{sheet.path}: name the score with --metric. Valid choices: {listing(scores or keys, 40)}"
        )
    score = sheet.required(reading.metric) if reading.metric else scores[0]

    # One row is one run, so a column called episode or epoch is a count, and tells no rows apart.
    roles = {role: column for role, column in find_roles(sheet, reading).items() if role in ("task", "seed")}
    conditions = condition_columns(sheet, reading)
    table = keyed(sheet, roles, conditions)
    if not conditions:
        table = table.combine_first(_from_names(sheet.cells[name], notes))
    table["score"] = sheet.numbers(sheet.cells[score], "score")

    rest = [column for column in keys if column not in (score, *roles.values(), *conditions)]
    within = sheet.cells[rest].groupby([table[role] for role in ("condition", "task") if role in table])
    # A result differs from run to run. A setting takes a few values, each for several runs.
    repeated = (within.nunique().gt(1) & within.nunique().le(within.size() / 2, axis=0)).any()
    settings = [column for column in rest if repeated[column] and "/" not in column and column not in scores]
    if settings and not reading.condition_columns:
        raise ReportError(
            f"{sheet.path}: runs of one condition differ in {listing(settings)}. Name every column "
            f"that is a setting, as in --condition-column {','.join([*conditions, *settings])}"
        )
    if (step := reading.step_column or sheet.column("_step", *ROLES["step"])) and (
        cells := sheet.cells[sheet.required(step)]
    ).nunique() > 1:
        notes.append(f"Runs ended at different values of {step}: {listing(cells.unique())}.")
    sheet.cells = unfinished[(unfinished[[*conditions, *{roles.get("task")} - {None}]] != "").all(axis=1)]
    if sheet.cells.empty:
        return table, score
    gone = keyed(
        sheet,
        {role: column for role, column in roles.items() if (sheet.cells[column] != "").all()},
        conditions,
    )
    gone = gone if conditions else gone.combine_first(_from_names(sheet.cells[name], []))
    return pd.concat([table, gone.assign(unfinished=True)]), score


def _from_names(names: "pd.Series[str]", notes: list[str]) -> pd.DataFrame:
    parts = {name: split_seed(name, bare=True) for name in names.unique()}
    first = next(iter(parts))
    notes.append(
        f"Conditions come from the runs' names without their seeds: '{first}' is "
        f"'{parts[first][0] or first}'."
    )
    return pd.DataFrame(
        {
            "condition": names.map({name: stem or name for name, (stem, _) in parts.items()}),
            "seed": names.map({name: seed or name for name, (_, seed) in parts.items()}),
        }
    )
