"""`worldsweep report`."""

import argparse
import dataclasses
import math
from pathlib import Path
from typing import Any


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    # Imported only now, so that --help answers at once.
    from worldsweep.analysis import Reading, Testing, read, write_report
    from worldsweep.analysis.readers.reading import default_folder
    from worldsweep.cli.tables import show

    def settings(cls: Any) -> Any:
        given = {field.name: getattr(options, field.name, None) for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})

    reading = settings(Reading)
    results = read(options.paths, reading)
    folder = options.out or default_folder(options.paths)
    title = ", ".join(path.resolve().name for path in options.paths[:3]) + ", …" * (len(options.paths) > 3)
    report = write_report(results, folder, settings(Testing), reading.unit, title, options.label)
    show(report, folder / "index.html")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep report", description="Scores, tests and figures from studies, or from other tools' files."
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument(
        "--out", type=Path, help="where to write (default: report/ in the study, or else here)"
    )
    parser.add_argument("--label", action="append", default=[], metavar="OLD=NEW", help="rename a condition")

    add = parser.add_argument_group("what to score").add_argument
    add("--metric", help="return, success, length or a key of metrics.jsonl; in other tools' files, a column")
    add("--task", dest="tasks", type=names, metavar="TASK,...", help="only these tasks")
    add("--step", type=_step, help="score at this step; or 'last', each run's own, whatever its budget")
    add("--shared-runs", action="store_true", help="in other tools' files, a seed is one run on every task")
    add("--x-axis", choices=["steps", "updates", "time"], help="of the learning curves (default: steps)")
    add("--unit", choices=["seed", "episode"], help="the sample (default: seed)")

    add = parser.add_argument_group("how to compare").add_argument
    add("--baseline", help="compare each condition with this one, and not all pairs")
    add("--paired", action="store_true", help="pair runs by their seed, if you planned that before they ran")
    add("--alpha", type=float, help="the level of significance (default: 0.05)")
    add("--correction", choices=["holm", "bonferroni", "none"], help="(default: holm)")
    add("--family", choices=["test", "all"], help="correct within each test (default), or over all tests")
    add("--tests", type=names, metavar="TEST,...", help="(default: welch,permutation,mann_whitney,levene)")
    add("--margin", type=float, help="also test whether conditions are equivalent to within this")
    add(
        "--normalise",
        choices=["auto", "none", "minmax"],
        help="how tasks are put on one scale (default: auto)",
    )

    add = parser.add_argument_group(
        "columns of other tools' files, where their names are unusual"
    ).add_argument
    add("--condition-column", dest="condition_columns", type=names, metavar="NAME,...")
    add("--score-column", dest="metric", metavar="NAME", help="the same as --metric")
    for role in ("seed", "episode", "task", "step"):
        add(f"--{role}-column", metavar="NAME")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file leaves it in doubt")
    return parser


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _step(text: str) -> float | str:
    try:
        if text == "last" or 0 <= float(text) < math.inf:
            return text if text == "last" else float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is neither a number of steps nor 'last'")
