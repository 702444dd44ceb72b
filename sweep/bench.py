"""A benchmark from start to end. Each figure is taken in a fresh worker, one after the other."""

import json
from typing import Any

from worldsweep.runner.provenance import describe_sweep
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError
from worldsweep.store.format import FORMAT
from worldsweep.sweep.config.requests import Request
from worldsweep.sweep.local.processes import helper, preload
from worldsweep.sweep.watching import Listener

ROWS = (1, 1024)  # of an environment
NOT_SETTINGS = ("fast", "cluster.threads", "agent", "recipe", "seed")  # which have columns, or do not matter


def bench(requests: list[Request], seconds: float, listener: Listener) -> dict[str, Any]:
    if any(request.config.cluster.name != "local" for request in requests):
        raise UserError("bench times the machine that it runs on. On a cluster, start it with srun")
    requests = list({repr(each.config.model_dump(exclude={"seed"})): each for each in requests}.values())
    preload(request.config for request in requests)
    with helper("worldsweep.sweep.planning.preflight") as ask:
        configs = [ask("check", request.config).config for request in requests]
    found: dict[str, Any] = {"format": FORMAT, "machine": _measure("machine", configs[0]), **describe_sweep()}
    listener.say(", ".join(f"{key}: {value}" for key, value in found["machine"].items() if value is not None))

    found["agents"] = []
    with listener.progress(len(configs)) as show:
        for done, (request, config) in enumerate(zip(requests, configs, strict=True)):
            show(done, "agents")
            row = {"agent": config.agent["name"], "recipe": config.recipe, "fast": config.fast}
            found["agents"].append(
                row | {"settings": _settings(request)} | _measure("agent", config, seconds)
            )
        show(len(configs), "agents")
    environments = {
        json.dumps(config.env): (request, config) for request, config in zip(requests, configs, strict=True)
    }
    found["environments"] = [
        {"env": config.env["name"], "settings": _settings(request, "env."), "rows": rows}
        | {"steps_per_second": _measure("environment", config, rows, seconds / 2)}
        for request, config in environments.values()
        for rows in ROWS
    ]
    return found


def _measure(name: str, config: RunConfig, *others: Any) -> Any:
    with helper("worldsweep.runner.benchmark") as ask:
        return ask(name, config, *others)


def _settings(request: Request, prefix: str = "") -> str:
    overrides = [each.lstrip("+") for each in request.overrides]
    return " ".join(
        each for each in overrides if each.startswith(prefix) and each.partition("=")[0] not in NOT_SETTINGS
    )
