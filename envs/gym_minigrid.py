"""A MiniGrid's cells, and its mission as cells too."""

import re
from typing import Any

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from numpy.typing import NDArray

CELLS = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), 4)  # the agent's cell holds its direction
VERBS = ("go", "pick", "open", "put")
MENTION = re.compile(
    rf"\b({'|'.join(VERBS)})\b|\b(?:({'|'.join(COLOR_TO_IDX)}) )?(door|key|ball|box|object)\b"
)


def whole_grid(env: Any) -> NDArray[np.uint8]:
    grid = env.grid.encode()
    grid[tuple(env.agent_pos)] = OBJECT_TO_IDX["agent"], COLOR_TO_IDX["red"], env.agent_dir
    return grid


def has_missions(env: Any) -> bool:
    """Whether the mission differs between episodes, as in BabyAI's levels."""
    return bool(env.observation_space["mission"].ordered_placeholders) or hasattr(env, "instrs")


def with_mission(grid: NDArray[np.uint8], env: Any) -> NDArray[np.uint8]:
    """One more column: what the agent carries, and then each object of the mission, with its verb."""
    column, verb = [env.carrying.encode() if env.carrying else (0, 0, 0)], 0
    for word, colour, kind in MENTION.findall(env.mission):
        if word:
            verb = VERBS.index(word)
        else:
            column.append((OBJECT_TO_IDX.get(kind, 1), COLOR_TO_IDX.get(colour, 0), verb))
    column += [(0, 0, 0)] * grid.shape[1]
    return np.concatenate([grid, np.array([column[: grid.shape[1]]], np.uint8)])
