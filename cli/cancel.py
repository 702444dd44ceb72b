"""`worldsweep cancel`."""

import argparse
from pathlib import Path

from worldsweep.sweep.cancel import cancel


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep cancel",
        description="Stop a study's jobs and local sweeps. Each run saves, and can go on later.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="STUDY")
    return parser


def main(arguments: list[str]) -> None:
    if count := cancel(parser().parse_args(arguments).paths):
        print(f"Cancelled {count} run(s). The command that started them goes on from there.")
    else:
        print("Nothing was queued or running.")
