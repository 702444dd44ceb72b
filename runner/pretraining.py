"""`init=`: starting from the weights of a finished run, which is only ever read."""

import logging
from typing import Any

from worldsweep.agents.base import Agent, Learner
from worldsweep.runner.checkpoint import read_state
from worldsweep.store.conditions import condition_of, differing
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError, near
from worldsweep.store.folder import RunFolder, source_of

log = logging.getLogger(__name__)

MOST_NAMED = 8


def load_source(agent: Agent, config: RunConfig) -> dict[str, Any]:
    """Gives the agent the source's weights. Returns the source's checkpoint, with its "seed"."""
    if not isinstance(agent, Learner):
        raise UserError(f"init: agent={config.agent['name']} is not trained, so it takes no weights")
    source = source_of(config)
    state, stored = read_state(source.checkpoint), source.read_config()
    changes = _changes(source, stored, config)
    try:
        agent.load_weights(state["training"]["agent"])
    except (ValueError, RuntimeError, KeyError) as error:
        cause = "it is another kind of agent" if isinstance(error, KeyError) else error
        raise UserError(f"init: the weights of {near(source.path)} do not fit: {cause}. {changes}") from None
    if changes:
        log.warning("init: %s", changes)
    return state | {"seed": stored["seed"]}


def _changes(source: RunFolder, stored: dict[str, Any], config: RunConfig) -> str:
    then, now = condition_of(stored), condition_of(config.model_dump())
    keys = [key for key in differing(then, now) if key != "init"]
    listed = "; ".join(f"{key}={then.get(key)}, here {now.get(key)}" for key in keys[:MOST_NAMED])
    return f"{source.path.parent.name} had {listed}{'; and more' * (len(keys) > MOST_NAMED)}." if keys else ""
