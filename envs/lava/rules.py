"""What actions do in a lava world, and what they are worth.

A world is MiniGrid's full encoding, uint8 [width, height, 3]: object, colour, state. That is also its whole
state: the key is carried once it is out of sight, and a goal out of sight lies under the agent.
"""

import numpy as np
from numpy.typing import NDArray

from worldsweep.envs.jit import cached_njit

Grid = NDArray[np.uint8]

CHANNEL_SIZES = (11, 6, 4)
EMPTY, KEY, GOAL, LAVA, AGENT = 1, 5, 8, 9, 10
COLOURS = (0, 0, 0, 0, 0, 4, 0, 0, 1, 0, 0)  # by object: a yellow key, a green goal, and red for the rest
DX, DY = (1, 0, -1, 0), (0, 1, 0, -1)  # by direction: right, down, left, up
DISCOUNT = 0.99

# An action is a number of quarter turns to the right, and then a step or none.
TURN_OR_FORWARD = np.array([(3, 0), (1, 0), (0, 1)])
TURN_AND_FORWARD = np.array([(3, 1), (0, 1), (1, 1), (2, 1)])
Moves = NDArray[np.int64]


@cached_njit(inline="always")
def put(grid: Grid, x: int, y: int, kind: int, direction: int = 0) -> None:
    grid[x, y, 0], grid[x, y, 1], grid[x, y, 2] = kind, COLOURS[kind], direction


@cached_njit()
def _find(grid: Grid, kind: int) -> tuple[int, int]:
    """(-1, -1) if there is none."""
    for x in range(grid.shape[0]):
        for y in range(grid.shape[1]):
            if grid[x, y, 0] == kind:
                return x, y
    return -1, -1


@cached_njit(inline="always")
def _aim(grid: Grid, x: int, y: int, direction: int, move: Moves) -> tuple[int, int, int]:
    direction = (direction + move[0]) % 4
    x = min(max(x + move[1] * DX[direction], 0), grid.shape[0] - 1)
    y = min(max(y + move[1] * DY[direction], 0), grid.shape[1] - 1)
    return x, y, direction


@cached_njit()
def _act(grid: Grid, move: Moves, keyed: bool) -> tuple[float, bool]:
    """Changes `grid`, and gives the reward and whether the episode ends."""
    x, y = _find(grid, AGENT)
    to_x, to_y, direction = _aim(grid, x, y, grid[x, y, 2], move)
    met = grid[to_x, to_y, 0]
    locked = keyed and _find(grid, KEY)[0] >= 0
    put(grid, x, y, GOAL if locked and _find(grid, GOAL)[0] < 0 else EMPTY)
    put(grid, to_x, to_y, AGENT, direction)
    if met == GOAL and not locked:
        return 0.5 if keyed else 1.0, True
    return 0.5 if met == KEY else 0.0, met == LAVA


@cached_njit()
def advance(
    grids: Grid, actions: NDArray[np.int64], moving: NDArray[np.bool_], moves: Moves, keyed: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Changes the `grids` that are `moving`, and gives the rewards and which episodes end."""
    rewards, ends = np.zeros(len(grids)), np.zeros(len(grids), np.bool_)
    for row in range(len(grids)):
        if not 0 <= actions[row] < len(moves):
            raise ValueError("a lava world has no such action")
        if moving[row]:
            rewards[row], ends[row] = _act(grids[row], moves[actions[row]], keyed)
    return rewards, ends


@cached_njit()
def _steps_to(grid: Grid, start: tuple[int, int], kind: int, moves: Moves) -> float:
    """The fewest actions from `start` to the object `kind`: shortest paths, one layer at a time."""
    steps = np.full((grid.shape[0], grid.shape[1], 4), -1)
    queue = [(start[0], start[1], 0 + int(grid[start[0], start[1], 2]))]  # which makes it 64 bits wide
    steps[queue[0]] = 0
    for here in queue:
        for move in moves:
            there = _aim(grid, here[0], here[1], here[2], move)
            met = grid[there[0], there[1], 0]
            if met == kind:
                return steps[here] + 1.0
            if met != LAVA and steps[there] < 0:
                steps[there] = steps[here] + 1
                queue.append(there)
    return np.inf


@cached_njit()
def _value(grid: Grid, moves: Moves, keyed: bool) -> float:
    agent, key = _find(grid, AGENT), _find(grid, KEY)
    if key[0] < 0:
        return (0.5 if keyed else 1.0) * DISCOUNT ** (_steps_to(grid, agent, GOAL, moves) - 1)
    # Worlds with a key turn and step at once, so it does not matter which way the agent reaches it.
    goal_shown = _find(grid, GOAL)[0] >= 0
    onwards = _steps_to(grid, key, GOAL if goal_shown else AGENT, moves)
    return 0.5 * DISCOUNT ** (_steps_to(grid, agent, KEY, moves) - 1) * (1 + DISCOUNT**onwards)


@cached_njit()
def exact_values(grids: Grid, moves: Moves, keyed: bool) -> NDArray[np.float64]:
    """The optimal discounted return of each action: [rows, actions]."""
    values = np.zeros((len(grids), len(moves)))
    for row in range(len(grids)):
        for action in range(len(moves)):
            grid = grids[row].copy()
            reward, ends = _act(grid, moves[action], keyed)
            values[row, action] = reward if ends else reward + DISCOUNT * _value(grid, moves, keyed)
    return values
