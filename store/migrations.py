"""Stored configs and checkpoints in today's terms.

A setting that a run predates gets the value that it ran with. Where that is its class's default, it needs no
migration here. Tensors are handled only through their own methods, so torch is not imported.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from worldsweep.store.conditions import merged

Values = dict[str, Any]

GYM_KEYS = {"id", "kwargs", "pixels", "horizon", "view"}  # by which a subclass of Gym is known too

# Format 1 to 2. Our agents' states are known by their keys, wherever a subclass has put them.
PLANET_KEYS = {"model", "optimiser", "replay", "controller", "steps_stored"}
SETS_KEYS = {"modules", "optimisers", "scouted"}
PLANET_NAMES = {r"^standard\.": "preprocess.normaliser.", r"^rssm\.reward_head\.": "reward_head."}
SETS_NAMES = {
    r"^(values|world)\.tree\.": r"\1.priorities.",
    r"^world\.rarity\.": "world.event_counts.",
    r"^values\.": "q_learning.",
    r"^world\.": "model_learning.",
    r"\.placing\.": ".positions.",
}
FIRST, TERMINAL = 1, 2  # the marks of PlaNet's frames


def migrated_config(config: Values) -> Values:
    env = config.get("env")
    if isinstance(env, dict) and env.keys() >= GYM_KEYS and "seed_bits" not in env:
        as_in_0_4 = {"seed_bits": 63, "cut_at": 1000, "own_limit": False, "flatten": True, "mission": False}
        return merged(config, {"env": as_in_0_4})
    return config


def migrated_state(state: Values) -> Values:
    """Of a checkpoint. "old_pieces" says whether its replay needs `migrated_pieces`."""
    if state["format"] > 1:
        return state
    agent = _agent(stored := state["training"]["agent"])
    added = {"earlier": {"step": 0, "update": 0}, "first_random": None, "old_pieces": agent is not stored}
    return state | added | {"training": state["training"] | {"agent": agent}}


def migrated_pieces(pieces: Iterable[Values], config: Values) -> Iterator[Values]:
    """Of a checkpoint's replay, in order."""
    start = 0
    for piece in pieces:
        if piece.keys() - {"marks"} == {"frames", "actions", "rewards"}:
            yield _stretch(piece, start, config["agent"]["chunk_length"])
            start += len(piece["frames"])
        else:
            yield _transitions(piece)


def _agent(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    if state.keys() >= PLANET_KEYS:
        return _planet(state)
    if state.keys() >= SETS_KEYS:
        return _sets(state)
    changed = {key: new for key, value in state.items() if (new := _agent(value)) is not value}
    return state | changed if changed else state


def _planet(state: Values) -> Values:
    names = {"optimiser": "model", "value_optimiser": "value"}
    pending = [[_entry(*entry) for entry in entries] for entries in state["replay"]["growing"]]
    return {key: value for key, value in state.items() if key not in names} | {
        "model": _renamed(state["model"], PLANET_NAMES),
        "value": state.get("value"),
        "optimisers": {new: _optimiser(state[old]) for old, new in names.items() if old in state},
        "replay": {"pending": pending, "decisions": state["replay"]["decisions"]},
    }


def _sets(state: Values) -> Values:
    names = {"values": "value", "world": "model"}
    return state | {
        "modules": _renamed(state["modules"], SETS_NAMES),
        "optimisers": {names[name]: _optimiser(each) for name, each in state["optimisers"].items()},
        "scouted": [_transitions(piece) for piece in state["scouted"]],
    }


def _renamed(weights: Values, names: dict[str, str]) -> Values:
    for old, new in names.items():
        weights = {re.sub(old, new, name): value for name, value in weights.items()}
    return weights


def _optimiser(saved: Values) -> Values:
    """Adam's state was laid out as torch's, and now is as SOAP's."""
    steps, states = saved["param_groups"][0].get("step", 0), dict(saved["state"])
    for number, state in states.items():
        if "exp_avg" in state:
            moments = {"mean": state["exp_avg"], "square": state["exp_avg_sq"]}
            states[number] = {
                name: each.flatten(1) if each.ndim > 1 else each.flatten() for name, each in moments.items()
            }
            steps = int(state["step"])
    return {"steps": steps, "states": states}


def _entry(frames: Any, actions: Any, rewards: Any, marks: Any = None) -> list[Any]:
    marks = rewards.new_zeros(rewards.shape) if marks is None else marks  # 0.3.0 and before had none
    return [frames, actions, rewards, marks == FIRST, marks == TERMINAL]


def _stretch(piece: Values, start: int, chunk: int) -> Values:
    columns = dict(
        zip(["observations", "actions", "rewards", "is_first", "is_terminal"], _entry(**piece), strict=True)
    )
    starts_chunk = columns["is_first"].new_zeros(length := len(piece["frames"]))
    starts_chunk[: max(0, length - chunk + 1)] = True
    return columns | {"starts_chunk": starts_chunk, "start": start}


def _transitions(piece: Values) -> Values:
    if piece.keys() != {"before", "action", "reward", "terminated", "after", "start"}:
        return piece
    return {{"before": "obs", "after": "next_obs"}.get(name, name): column for name, column in piece.items()}
