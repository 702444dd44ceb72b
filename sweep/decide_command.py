"""`worldsweep decide`."""

import argparse

from worldsweep.sweep import app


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
    add("--baseline", help="compare each condition with this one, and not all pairs")
    add("--task", metavar="TASK,...", default="", help="only these tasks (default: all the plain ones)")
    add("--metric", help="return, success, length or a key of metrics.jsonl")
    add("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args([each for each in arguments if each not in ("-m", "--multirun")])
    tasks = [app.quoted(name.strip()) for name in options.task.split(",") if name.strip()]
    values = {name: getattr(options, name) for name in ("batch", "budget", "alpha")} | {
        name: app.quoted(text) if (text := getattr(options, name)) else "null"
        for name in ("baseline", "metric")
    }
    rules = ",".join(f"{name}:{value}" for name, value in values.items())
    added = [f"hydra.launcher.decide={{{rules},tasks:[{','.join(tasks)}]}}"]
    if not any(setting.startswith("seed=") for setting in options.settings):
        added.append("seed=0")  # in place of an experiment's list
    app.sweep([*added, *options.settings], options.config_dir)
