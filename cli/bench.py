"""`worldsweep bench`."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tabulate import tabulate

from worldsweep.cli.terminal import Terminal
from worldsweep.store.errors import UserError
from worldsweep.sweep.bench import bench
from worldsweep.sweep.config.grid import grid_of

COMMAND = [sys.executable, "-c", "from worldsweep.cli.main import main; main()"]
STARTED = ("planet", "cp")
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
    parser.add_argument(
        "--seeds",
        type=_counts,
        default=[],
        metavar="N,...",
        help="also time whole sweeps of so many seeds at once",
    )
    parser.add_argument("--config-dir", help="where your own configs are")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    path = Path(options.out or f"bench-{datetime.now(UTC):%Y%m%dT%H%M%S}.json")
    if path.exists() or not path.parent.is_dir():
        cause = "exists" if path.exists() else "is in no folder that exists"
        raise UserError(f"{path} {cause}. Choose another file with --out")
    typed = {setting.partition("=")[0] for setting in options.settings}
    with grid_of(["fast=true,false"] * ("fast" not in typed) + options.settings, options.config_dir) as grid:
        if not typed & {"agent", "env", "experiment"}:
            grid.conditions = [("", each) for each in EVERY_AGENT]
        requests = grid.requests(grid.lines())
    found = bench(requests, options.seconds, Terminal())
    found["sweeps"] = [
        _sweep(each.overrides, count, options.config_dir) for each in requests for count in options.seeds
    ]
    found["start_up"] = _start_up(
        [name for name in STARTED if any(name == row["agent"] for row in found["agents"])]
    )
    path.write_text(json.dumps(found, indent=2) + "\n")
    for section in filter(found.get, ("agents", "environments", "start_up", "sweeps")):
        rows = [
            {key.replace("_", " "): _shown(value) for key, value in row.items()} for row in found[section]
        ]
        print("", tabulate(rows, "keys", floatfmt=",.10g"), sep="\n")
    print(f"\nAs JSON: {path}")


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")


def _counts(text: str) -> list[int]:
    if not all(each.isdigit() and 0 < int(each) <= 1024 for each in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of counts, such as 1,4,16")
    return [int(each) for each in text.split(",")]


def _sweep(overrides: list[str], count: int, config_dir: str | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as root:
        added = [f"root={root}", f"seed=range({count})", f"cluster.workers={count}"]
        start, flags = time.perf_counter(), ["-m", *(["--config-dir", config_dir] if config_dir else [])]
        if (
            done := subprocess.run([*COMMAND, *flags, *overrides, *added], capture_output=True, text=True)
        ).returncode:
            raise UserError(f"the sweep of {count} seed(s) failed:\n{done.stdout}{done.stderr}")
        seconds = time.perf_counter() - start
    settings = " ".join(each.lstrip("+") for each in overrides)
    return {
        "settings": settings,
        "seeds": count,
        "seconds": seconds,
        "seeds_per_hour": 3600 * count / seconds,
    }


def _shown(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _start_up(agents: list[str]) -> list[dict[str, Any]]:
    """Whole commands, as a user types them."""
    with tempfile.TemporaryDirectory() as folder:
        times = {"--help": _command(folder, "--help")}
        for agent in agents:
            times[f"agent={agent}, to its first update"] = _first_update(folder, agent)
        if agents:
            times["status"] = _command(folder, "status")
    return [{"command": command, "seconds": seconds} for command, seconds in times.items()]


def _command(folder: str, argument: str) -> float:
    start = time.perf_counter()
    subprocess.run([*COMMAND, argument], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def _first_update(folder: str, agent: str) -> float:
    start, arguments = time.perf_counter(), [*COMMAND, f"agent={agent}", f"study={agent}", "log_every=1"]
    with subprocess.Popen(
        arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            while not any(
                file.stat().st_size for file in Path(folder).glob(f"results/{agent}/*/*/metrics.jsonl")
            ):
                if run.poll() is not None:
                    raise UserError(f"agent={agent} did not start: {run.communicate()[1]}")
                time.sleep(0.02)
            return time.perf_counter() - start
        finally:
            run.terminate()
