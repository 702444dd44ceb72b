"""A benchmark from start to end. Each figure is taken in a fresh worker, one after the other."""

import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.progress import track
from tabulate import tabulate

from worldsweep.runner.config import RunConfig, UserError
from worldsweep.runner.files import FORMAT
from worldsweep.runner.provenance import describe_sweep
from worldsweep.sweep.processes import helper, preload
from worldsweep.sweep.progress import console
from worldsweep.sweep.requests import Request

ROWS = (1, 1024)  # of an environment
COMMAND = [sys.executable, "-c", "from worldsweep.sweep.cli import main; main()"]
STARTED = ("planet", "cp")
NOT_SETTINGS = ("fast", "cluster.threads", "agent", "recipe", "seed")  # which have columns, or do not matter


def bench(requests: list[Request], out: str, seconds: float) -> None:
    path = Path(out or f"bench-{datetime.now(UTC):%Y%m%dT%H%M%S}.json")
    if path.exists() or not path.parent.is_dir():
        cause = "exists" if path.exists() else "is in no folder that exists"
        raise UserError(f"{path} {cause}. Choose another file with --out")
    if any(request.config.cluster.name != "local" for request in requests):
        raise UserError("bench times the machine that it runs on. On a cluster, start it with srun")
    requests = list({repr(each.config.model_dump(exclude={"seed"})): each for each in requests}.values())
    preload(request.config for request in requests)
    with helper("worldsweep.sweep.preflight") as ask:
        configs = [ask("check", request.config).config for request in requests]
    found = {"format": FORMAT, "machine": _measure("machine", configs[0]), **describe_sweep()}
    console.print(
        ", ".join(f"{key}: {value}" for key, value in found["machine"].items() if value is not None)
    )

    found["agents"] = [
        {
            "agent": config.agent["name"],
            "recipe": config.recipe,
            "fast": config.fast,
            "settings": _settings(request),
        }
        | _measure("agent", config, seconds)
        for request, config in track(
            list(zip(requests, configs, strict=True)), "agents", console=console, transient=True
        )
    ]
    environments = {
        json.dumps(config.env): (request, config) for request, config in zip(requests, configs, strict=True)
    }
    found["environments"] = [
        {"env": config.env["name"], "settings": _settings(request, "env."), "rows": rows}
        | {"steps_per_second": _measure("environment", config, rows, seconds / 2)}
        for request, config in environments.values()
        for rows in ROWS
    ]
    found["start_up"] = _start_up(
        [name for name in STARTED if any(name == each.agent["name"] for each in configs)]
    )
    path.write_text(json.dumps(found, indent=2) + "\n")
    for section in ("agents", "environments", "start_up"):
        rows = [
            {key.replace("_", " "): _shown(value) for key, value in row.items()} for row in found[section]
        ]
        print("", tabulate(rows, "keys", floatfmt=",.10g"), sep="\n")
    print(f"\nAs JSON: {path}")


def _measure(name: str, config: RunConfig, *others: Any) -> Any:
    with helper("worldsweep.runner.benchmark") as ask:
        return ask(name, config, *others)


def _settings(request: Request, prefix: str = "") -> str:
    overrides = [each.lstrip("+") for each in request.overrides]
    return " ".join(
        each for each in overrides if each.startswith(prefix) and each.partition("=")[0] not in NOT_SETTINGS
    )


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
