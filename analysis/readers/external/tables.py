"""Long tables, wide tables, and plain lists of scores.

Every reader of other tools' files gives observations: a DataFrame with a score, indexed by row of
the file, and whichever of condition, task, seed, episode and step the file itself says.
"""

from dataclasses import replace

import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.readers.external.columns import CLOCKS, METRIC_NAMES, ROLES, key
from worldsweep.analysis.readers.external.sheet import Sheet
from worldsweep.analysis.results import ReportError, listing

REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments")
WORD = r"(?!(?i:true|false)$)[^\W\d]"
SUMMARY_ROWS = ("mean", "average", "avg", "total", "sum", "median", "sd", "std", "stdev")


def read_table(sheet: Sheet, reading: Reading, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """The observations, and the name of the metric."""
    if found := _of_one_metric(sheet, reading):
        return read_table(found[0], replace(reading, metric=found[0].column(*ROLES["score"])), notes)[
            0
        ], found[1]
    if runs := _runs_in_columns(sheet, reading):
        table = _wide(sheet, find_roles(sheet, replace(reading, metric=None)), runs, notes)
        table["seed"] = [name.rpartition("/")[2] for name in table.pop("condition")]
        return table, str(reading.metric)
    roles = find_roles(sheet, reading)
    conditions = condition_columns(sheet, reading)
    others = [str(name) for name in sheet.cells if name not in (*roles.values(), *conditions)]
    others = [
        name for name in others if not name.startswith("#") and key(name) not in REMARKS + CLOCKS
    ] or others
    score = sheet.required(reading.metric) if reading.metric else sheet.column(*ROLES["score"])
    if not others:
        raise ReportError(f"{sheet.path} has no column of scores. Its columns: {listing(sheet.cells)}")
    if score is None and (conditions or sheet.cells.shape[1] == 1):
        if len(others) > 1:
            raise ReportError(
                f"{sheet.path}: name the score with --metric. Valid choices: {listing(others, 40)}"
            )
        score = others[0]
    if score is None:
        prefixes = {name.rpartition("/")[0] for name in others}
        if (
            "step" in roles
            and "seed" not in roles
            and len(others) > 1
            and len(prefixes) == 1
            and all(prefixes)
        ):
            raise ReportError(
                f"{sheet.path}: if {listing(others, 3)} are runs of one condition, say so with "
                f"--metric {min(prefixes)}. If they are conditions, remove that prefix from their names"
            )
        return _wide(sheet, roles, others, notes), "score"

    table = keyed(sheet, roles, conditions)
    flag = sheet.column("diverged")
    table["diverged"] = sheet.cells[flag].str.casefold().isin(["true", "1", "yes"]) if flag else False
    if "step" in table:  # a mean of the episodes so far is NaN until the first has ended
        scored = ~sheet.cells[score].str.casefold().isin(["", "nan"])
        runs_of = [table[role] for role in ("condition", "task", "seed") if role in table] or [scored | True]
        by_run = scored.groupby(runs_of)
        if (early := ~by_run.cummax().astype(bool) & by_run.transform("any") & ~table["diverged"]).any():
            notes.append(f"Rows from before a run's first {score} are passed over.")
            table = table[~early].copy()
    table["score"] = sheet.numbers(sheet.cells[score][table.index[~table["diverged"]]], "score")
    if unused := [
        name for name in others if name not in (score, flag, "label") and sheet.cells[name].nunique() > 1
    ]:
        words = [name for name in unused if sheet.cells[name].str.match(WORD).all()]
        if words and not conditions:
            raise ReportError(
                f"{sheet.path}: if '{words[0]}' is the condition, say so with --condition-column; "
                "if it is the task or the seed, with --task-column or --seed-column"
            )
        if not conditions and not reading.metric and "step" not in roles and len(unused) == len(others) - 1:
            raise ReportError(
                f"{sheet.path}: is '{score}' the score, or one condition of several? Say --metric, or "
                "rename it"
            )
        notes.append(f"These columns were not used: {listing(unused)}.")
    return table, "score" if score.startswith("#") or (
        key(score) not in ROLES["score"] and not reading.metric
    ) else score.casefold()


def _of_one_metric(sheet: Sheet, reading: Reading) -> tuple[Sheet, str] | None:
    """Where a column says what each row measures: the rows of the chosen metric, and its name."""
    column, named = (
        sheet.column(*METRIC_NAMES),
        (*reading.condition_columns, reading.task_column, reading.seed_column),
    )
    if not column or not sheet.column("value") or key(column) in {key(each) for each in named if each}:
        return None
    spelled = {name: key(name) for name in sheet.cells[column].unique()}
    names = list({same: name for name, same in reversed(spelled.items())}.values())[::-1]
    chosen = [name for name in names if not reading.metric or key(name) == key(reading.metric)]
    if not chosen and sheet.column(str(reading.metric)) and len(names) == 1:
        chosen = names
    if len(chosen) != 1:
        raise ReportError(
            f"{sheet.path}: name the score with --metric. Valid choices: {listing(names, 40)}. "
            f"If those are conditions, use --condition-column {column}"
        )
    rows = sheet.cells[column].map(spelled) == key(chosen[0])
    return replace(sheet, cells=sheet.cells[rows].drop(columns=column)), chosen[0]


def _runs_in_columns(sheet: Sheet, reading: Reading) -> list[str]:
    """The columns `metric/run`, if the metric is not itself a column."""
    if not reading.metric or sheet.column(reading.metric):
        return []
    return [name for name in map(str, sheet.cells) if key(name.rpartition("/")[0]) == key(reading.metric)]


def find_roles(sheet: Sheet, reading: Reading) -> dict[str, str]:
    """The columns that hold the task, seed, episode and step."""
    named = {role: getattr(reading, f"{role}_column") for role in ("task", "seed", "episode", "step")}
    taken = {
        sheet.required(name) for name in (*named.values(), *reading.condition_columns, reading.metric) if name
    }
    found = {
        role: sheet.required(name) if name else sheet.column(*ROLES[role]) for role, name in named.items()
    }
    return {role: column for role, column in found.items() if column and (named[role] or column not in taken)}


def condition_columns(sheet: Sheet, reading: Reading) -> list[str]:
    """Where a table has several, such as algorithm and variant, together they make the condition."""
    if reading.condition_columns:
        return [sheet.required(name) for name in reading.condition_columns]
    found = [column for name in ROLES["condition"] if (column := sheet.column(name))]
    found = [column for column in found if (sheet.cells[column] != "").any()]
    return [column for column in found if sheet.cells[column].nunique() > 1] or found[:1]


def keyed(sheet: Sheet, roles: dict[str, str], conditions: list[str]) -> pd.DataFrame:
    """Whose each row is."""
    table = pd.DataFrame(index=sheet.cells.index)
    for role, column in [*roles.items(), *(("condition", column) for column in conditions)]:
        cells = sheet.cells[column]
        if role == "step":
            table[role] = sheet.numbers(cells, "step")
            continue
        if (cells == "").any():
            raise sheet.fault((cells == "").idxmax(), f"the {column} is empty")
        summary = cells.str.casefold().isin(SUMMARY_ROWS)
        if role in ("condition", "task"):  # these may really be called "mean", but not in the last row alone
            summary &= ~cells.duplicated(keep=False) & (cells.index == cells.index[-1]) & (len(cells) > 1)
        if summary.any():
            raise sheet.fault(
                summary.idxmax(), f"'{cells[summary].iloc[0]}' is a summary of others: remove it"
            )
        if role in ("seed", "episode"):
            cells = cells.str.replace(r"^0*(\d+)([.,]0+)?$", r"\1", regex=True)
        else:  # the apostrophe that keeps a spreadsheet from taking text for a formula
            cells = cells.str.replace(r"^'(?=[-+=@])", "", regex=True).str.replace("\u00a0", " ")
        if role == "condition" and (len(conditions) > 1 or key(column) not in ROLES[role]):
            cells = f"{column}=" + cells
        table[role] = table[role] + " " + cells if role in table else cells
    return table


def _wide(sheet: Sheet, roles: dict[str, str], columns: list[str], notes: list[str]) -> pd.DataFrame:
    """One column for each condition. Columns may differ in length."""
    first = str(sheet.cells.columns[0])
    # Rows may have names in a column that has none. The count that pandas and R write there names nothing.
    if (
        not roles.keys() & {"seed", "episode"}
        and first.startswith("#")
        and not _counts_up(sheet.cells[first])
    ):
        roles = roles | {"seed": first}
    if words := [name for name in columns if sheet.cells[name].str.match(r"[^\W\d]").all()]:
        raise ReportError(
            f"{sheet.path}: '{words[0]}' holds no scores. Name the columns with --condition-column "
            "and --metric"
        )
    if counter := [name for name in columns if len(sheet.cells) > 2 and _counts_up(sheet.cells[name])]:
        raise ReportError(f"{sheet.path}: '{counter[0]}' only counts the rows. Name it with --seed-column")
    stacked = pd.concat({name: sheet.cells[name] for name in columns}, names=["condition", None])
    stacked = stacked[stacked != ""]
    table = keyed(sheet, roles, []).loc[stacked.index.get_level_values(1)]
    table["condition"] = stacked.index.get_level_values(0)
    table["score"] = sheet.numbers(stacked.droplevel(0), "score").to_numpy()
    for name in columns:
        if (empty := sheet.cells[name] == "").any():
            notes.append(
                f"{sheet.path.name}: '{name}' has no score in row {listing(sheet.cells.index[empty])}."
            )
    return table


def _counts_up(cells: "pd.Series[str]") -> bool:
    return any(cells.tolist() == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))
