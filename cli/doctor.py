"""`worldsweep doctor`."""

import argparse
import sys

from worldsweep.sweep.doctor import Doctor

WORDS = {True: "ok", False: "PROBLEM", None: "not tried"}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep doctor",
        description="Try the file system, the GPU, SLURM, rendering and W&B, and say what to change.",
        epilog="Example: cluster=slurm cluster.partition=gpu wandb.mode=online",
    )
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="cluster, device, root and wandb")
    parser.add_argument("--minutes", type=float, default=10, help="to wait for SLURM's queue (default: 10)")
    parser.add_argument("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options, healthy = parser().parse_intermixed_args(arguments), True
    for subject, ok, text in Doctor(options.settings, options.config_dir, 60 * options.minutes).examine():
        print(f"{WORDS[ok]}: {subject}: {text}".replace("\n", "\n    "), flush=True)
        healthy &= ok is not False
    sys.exit(not healthy)
