"""`worldsweep bench`."""

import argparse
import math

from worldsweep.sweep import app

EVERY_AGENT = [
    "agent=planet recipe=tuned",
    "agent=planet recipe=paper agent.data=collect",  # chunks of 50, a quarter of the thesis's whole episodes
    "agent=cp,up,ddqn,wm_cp,dyna,dyna_star,noset recipe=tuned,paper",
    "agent=cp_graph recipe=tuned",
]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep bench",
        description="Time agents, environments and start-up on this machine, which should be idle.",
        epilog="With no settings it times every agent at both recipes, which takes some minutes. "
        "Example: agent=cp recipe=paper env.size=6,16 cluster.threads=2",
    )
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE[,VALUE...]", help="as for a sweep")
    parser.add_argument("--out", help="the JSON file (default: bench-<time>.json)")
    parser.add_argument("--seconds", type=_seconds, default=2.0, help="for each figure (default: 2)")
    parser.add_argument("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    typed = {setting.partition("=")[0] for setting in options.settings}
    added = [f"hydra.launcher.bench={{out:{app.quoted(options.out or '')},seconds:{options.seconds:f}}}"]
    if not typed & {"agent", "env", "experiment"}:
        added.append(f"hydra.sweeper.conditions=[{','.join(map(app.quoted, EVERY_AGENT))}]")
    if "fast" not in typed:
        added.append("fast=true,false")
    app.sweep([*added, *options.settings], options.config_dir)


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")
