"""`worldsweep decide`."""

import argparse

from worldsweep.cli.report import names
from worldsweep.cli.terminal import Terminal
from worldsweep.sweep.config.grid import grid_of


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep decide",
        description="Run seeds in batches until each comparison is decided or the budget is spent.",
        epilog="Example: study=aug agent=planet augment=none,mirror. Run it again to go on.",
    )
    add = parser.add_argument
    add(
        "settings",
        nargs="+",
        metavar="KEY=VALUE[,VALUE...]",
        help="as for a sweep; seed= gives the first seed",
    )
    add("--batch", type=int, default=5, help="seeds of each condition between looks (default: 5)")
    add("--budget", type=int, default=30, help="the most seeds of each condition (default: 30)")
    add("--alpha", type=float, default=0.05, help="the chance of any false difference (default: 0.05)")
    add("--paired", action="store_true", help="pair the conditions' runs by their seed")
    add("--margin", type=float, help="also stop a comparison once it is equivalent to within this")
    add("--baseline", help="compare each condition with this one, and not all pairs")
    add(
        "--task",
        dest="tasks",
        type=names,
        metavar="TASK,...",
        default=(),
        help="only these tasks (default: all the plain ones)",
    )
    add("--metric", help="return, success, length or a key of metrics.jsonl")
    add("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args([each for each in arguments if each not in ("-m", "--multirun")])
    from worldsweep.analysis import read, write_report  # only now, so that --help answers at once
    from worldsweep.cli.tables import show
    from worldsweep.sweep.decide import decide

    settings, rules = (
        options.settings,
        ("batch", "budget", "alpha", "paired", "margin", "baseline", "tasks", "metric"),
    )
    if not any(setting.startswith("seed=") for setting in settings):
        settings = ["seed=0", *settings]  # in place of an experiment's list
    with grid_of(settings, options.config_dir) as grid:
        study = decide(grid, Terminal(), **{name: getattr(options, name) for name in rules})
    show(write_report(read([study]), study / "report", title=study.name), study / "report/index.html")
