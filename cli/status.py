"""`worldsweep status`."""

import argparse
import json
import shlex
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text
from tabulate import tabulate

from worldsweep.cli.terminal import console
from worldsweep.store.errors import near
from worldsweep.sweep.state.study_state import Finding, find_runs, survey

WATCH_SECONDS = 5
URGENCY = ("failed", "stalled", "running", "interrupted", "diverged", "queued", "done")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("worldsweep status", description="The state of every run, and why.")
    parser.add_argument("paths", nargs="*", type=Path, default=[Path("results")], metavar="FOLDER")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--watch", action="store_true", help="until no run is queued or running")
    mode.add_argument("--json", action="store_true", help="a list with one object for each run")
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args(arguments)
    findings, doubts = survey(find_runs(options.paths))
    if options.json:
        print(json.dumps([record(each) for each in findings], indent=2))
        return
    if options.watch:
        with Live(console=console, auto_refresh=False, transient=True) as screen:
            while any(each.live for each in findings):
                pressing = sorted(findings, key=lambda each: URGENCY.index(each.shown))[: console.height - 4]
                lines = [_counts(findings), *_table(pressing).splitlines()]
                screen.update(Group(*(Text(line, no_wrap=True) for line in lines)), refresh=True)
                time.sleep(WATCH_SECONDS)
                findings, doubts = survey(find_runs(options.paths))
    print(_table(findings), _counts(findings), sep="\n")
    for each in findings:
        if each.state == "failed" and each.log and each.log.exists():
            print(f"The log of {each.folder.name}: {near(each.log)}")
    for study in sorted({each.folder.study for each in findings if each.stalled}):
        print(f"To end a stalled run: worldsweep cancel {shlex.quote(near(study))}")
    for doubt in doubts:
        print(f"The state of SLURM jobs is unknown, because {doubt}")


def record(finding: Finding) -> dict[str, Any]:
    status = finding.status
    timed = finding.shown == "running" and status.progress > 0
    return {
        "study": finding.folder.study.name,
        "run": finding.folder.name,
        "state": finding.shown,
        "progress": status.progress,
        "step": status.step,
        "score": status.score,
        "seconds": status.seconds,
        "seconds_left": round(status.seconds * (1 / status.progress - 1)) if timed else None,
        "job": finding.job,
        "cause": finding.cause,
        "path": str(finding.folder.path),
    }


def _table(findings: list[Finding]) -> str:
    several = len({each.folder.study for each in findings}) > 1
    rows = [
        [
            f"{row['study']}/{row['run']}" if several else row["run"],
            row["state"],
            f"{row['progress']:.0%}",
            "" if row["score"] is None else f"{row['score']:.4g}",
            "" if row["seconds_left"] is None else str(timedelta(seconds=row["seconds_left"])),
            row["job"] or "",
            " ".join((row["cause"] or "").split()),
        ]
        for row in map(record, findings)
    ]
    headers = ["run", "state", "progress", "score", "left", "job", "cause"]
    return tabulate(rows, headers, "plain", disable_numparse=True)


def _counts(findings: list[Finding]) -> str:
    counts = Counter(each.shown for each in findings)
    return ", ".join(f"{counts[state]} {state}" for state in URGENCY if counts[state]) + "."
