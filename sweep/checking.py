"""`check_agent`, for a user's own tests."""

from collections.abc import Callable
from pathlib import Path

from worldsweep.runner.checks import CheckFailed, check
from worldsweep.sweep.config.composing import as_meant, composer
from worldsweep.sweep.config.requests import Requests

__all__ = ["CheckFailed", "check_agent"]


def check_agent(
    *settings: str, config_dir: str | Path | None = None, passed: Callable[[str], None] = print
) -> None:
    """Trains several times with recipe=smoke and then `settings`, as on the command line.

    Raises CheckFailed at a fault. The environment, augmentation and planner are checked along with the agent.
    """
    requests = Requests()
    with composer(config_dir) as compose:
        requests.compose([as_meant(each, False) for each in ("recipe=smoke", *settings)], compose)
    check(requests.all[0].config, passed)
