"""A run that starts from another's weights also takes that run's command, apart from what is typed anew."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from worldsweep.store.conditions import NOT_CONDITION
from worldsweep.store.errors import UserError
from worldsweep.store.folder import STATUS, RunFolder
from worldsweep.sweep.config.requests import group_of


def inherited(overrides: Sequence[str]) -> list[str]:
    """`overrides`, after those of the source that still apply."""
    if not (inits := [each for each in overrides if each.startswith("init=")]):
        return [*overrides]
    parsed = OverridesParser.create().parse_override(inits[-1])
    if parsed.is_sweep_override() or parsed.value() is None:
        return [*overrides]
    path = Path(str(parsed.value())).expanduser()
    runs = (
        [path] if (path / STATUS).exists() else [file.parent for file in sorted(path.glob(f"seed*/{STATUS}"))]
    )
    if not runs and (conditions := sorted({file.parents[1].name for file in path.glob(f"*/seed*/{STATUS}")})):
        raise UserError(f"init: {path} is a whole study. Valid choices in it: {', '.join(conditions)}")
    attempts = (attempt for run in runs for attempt in RunFolder(run).read_status().provenance)
    source = {_key(each): each for each in next(attempts, {}).get("command", [])}
    typed = {_key(each): each for each in overrides}
    # The settings of an agent or an environment that has been replaced mean nothing to the new one.
    replaced = {key for key in typed if source.get(key, typed[key]) != typed[key]}
    dropped = {*NOT_CONDITION, "experiment", "init", *replaced}
    return [each for key, each in source.items() if key not in typed and group_of(each) not in dropped] + [
        *overrides
    ]


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")
