"""`worldsweep evaluate`."""

import argparse
from pathlib import Path

from worldsweep.cli.terminal import Terminal
from worldsweep.sweep.config.grid import grid_of
from worldsweep.sweep.launch import Launch


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep evaluate",
        usage="%(prog)s FOLDER... eval.KEY=VALUE[,VALUE...]... [cluster=slurm ...]",
        description="Score finished runs again, without training. Results go in each run's evaluations/.",
        epilog="Examples: eval.planner=graph, eval.planner.budget=5,50, eval.env.size=16, "
        "eval.env.difficulty=0.65, eval.seed=1 eval.episodes=500, eval.tasks=[ood_0.35]",
    )
    parser.add_argument(
        "words", nargs="+", metavar="FOLDER", help="a study, a condition or a run; or a setting"
    )
    parser.add_argument("--config-dir", help="where your own configs and modules are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    paths = [word for word in options.words if "=" not in word or Path(word).is_dir()]
    if not paths:
        parser().error("name the study whose runs to evaluate")
    with grid_of([word for word in options.words if word not in paths], options.config_dir) as grid:
        Launch(Terminal()).evaluate([*map(Path, paths)], grid.requests(grid.lines()))
