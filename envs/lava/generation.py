"""Drawing lava worlds. Each depends on its stream and its number, and on nothing else."""

import numpy as np
from numpy.typing import NDArray

from worldsweep.envs.jit import cached_njit
from worldsweep.envs.lava.rules import AGENT, CHANNEL_SIZES, EMPTY, GOAL, KEY, LAVA, Grid, put

SPREAD = 0.05  # of the density around the difficulty
WANDER = 0.35
PATIENCE = 1000  # carvings that leave too little room, before paths stop wandering, and then go straight

Generator = NDArray[np.uint64]
Numbers = NDArray[np.int64]


@cached_njit(inline="always")
def _bits(random: Generator) -> np.uint64:
    """SplitMix64. NumPy's generators take longer to seed than a world takes to draw."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@cached_njit(inline="always")
def _seed(random: Generator, key: tuple[int, int, int, int]) -> None:
    random[0] = 0
    for part in key:
        random[0] = _bits(random) ^ np.uint64(part)
    random[0] = _bits(random)


@cached_njit(inline="always")
def _uniform(random: Generator) -> float:
    return float(_bits(random) >> np.uint64(11)) / 2.0**53


@cached_njit(inline="always")
def _below(random: Generator, count: int) -> int:
    return int(_uniform(random) * count)


@cached_njit()
def _carve(
    random: Generator, grid: Grid, start: tuple[int, int], end: tuple[int, int], wander: float
) -> None:
    (x, y), towards_x, towards_y, until_look = start, 0, 0, 0
    while (x, y) != end:
        if until_look == 0:
            towards_x, towards_y = np.sign(end[0] - x), np.sign(end[1] - y)
            until_look = 1 + _below(random, 3) if wander else 1
        until_look -= 1
        away, along_x = _uniform(random) < wander, _below(random, 2) == 0
        if not towards_x or not towards_y:
            along_x = (towards_x != 0) != away
        step = towards_x if along_x else towards_y
        if away:
            step = -step if step else 2 * _below(random, 2) - 1
        x = min(max(x + step * along_x, 0), grid.shape[0] - 1)
        y = min(max(y + step * (not along_x), 0), grid.shape[1] - 1)
        grid[x, y, 0] = EMPTY


@cached_njit()
def _draw(random: Generator, grid: Grid, difficulty: float, keyed: bool) -> None:
    """Into a grid of zeros: the start on the first or last column, and the goal on the other."""
    width, height = grid.shape[:2]
    lava = int(max(difficulty + SPREAD * (2 * _uniform(random) - 1), 0) * (width - 2) * height)
    start = (_below(random, 2) * (width - 1), _below(random, height))
    goal = (width - 1 - start[0], _below(random, height))
    key = (1 + _below(random, width - 2), _below(random, height)) if keyed else start
    room = 0
    for attempt in range(2 * PATIENCE + 1):
        if attempt == 2 * PATIENCE:  # the settings were refused unless a straight path leaves room
            goal, key = (goal[0], start[1]), (key[0], start[1])
        grid[:, :, 0] = LAVA
        _carve(random, grid, start, key, WANDER * (attempt < PATIENCE))
        _carve(random, grid, key, goal, WANDER * (attempt < PATIENCE))
        grid[0, :, 0] = grid[-1, :, 0] = EMPTY
        room = 0
        for x in range(1, width - 1):
            for y in range(height):
                room += grid[x, y, 0] == LAVA
        if room >= lava:
            break
    for x in range(1, width - 1):
        for y in range(height):
            if grid[x, y, 0] == LAVA:  # keep `lava` of the `room` cells, each subset as likely as another
                kept = _uniform(random) * room < lava
                grid[x, y, 0] = LAVA if kept else EMPTY
                lava, room = lava - kept, room - 1
    if keyed:
        put(grid, key[0], key[1], KEY)
    put(grid, goal[0], goal[1], GOAL)
    put(grid, start[0], start[1], AGENT, _below(random, 4))


@cached_njit()
def _could_be_trained_on(grid: Grid) -> bool:
    sides = np.concatenate((grid[0, :, 0], grid[-1, :, 0]))
    return bool((sides == GOAL).any() and not (sides == LAVA).any())


@cached_njit()
def draw_worlds(
    stream: tuple[int, int],
    numbers: Numbers,
    shape: tuple[int, int],
    difficulty: float,
    keyed: bool,
    transposed: bool,
) -> Grid:
    grids = np.zeros((len(numbers), shape[0], shape[1], 3), np.uint8)
    turned, random = np.zeros((shape[1], shape[0], 3), np.uint8), np.zeros(1, np.uint64)
    for row, number in enumerate(numbers):
        _seed(random, (stream[0], stream[1], number, -1))
        if not transposed:
            _draw(random, grids[row], difficulty, keyed)
        while transposed:  # a goal off the corners ends this, so at least one draw in three does
            turned[:] = 0
            _draw(random, turned, difficulty, keyed)
            grids[row] = turned.transpose(1, 0, 2)
            if not _could_be_trained_on(grids[row]):
                break
    return grids


@cached_njit()
def recoloured(grids: Grid, stream: tuple[int, int], numbers: Numbers, ages: Numbers) -> Grid:
    """Every cell but the agent's gets a colour that depends on the episode and its step."""
    grids, random = grids.copy(), np.zeros(1, np.uint64)
    for row in range(len(grids)):
        _seed(random, (stream[0], stream[1], numbers[row], ages[row]))
        for cell in grids[row].reshape(-1, 3):
            colour = _below(random, CHANNEL_SIZES[1])
            cell[1] = cell[1] if cell[0] == AGENT else colour
    return grids


@cached_njit()
def slips(stream: tuple[int, int], numbers: Numbers, ages: Numbers, chance: float) -> NDArray[np.bool_]:
    """Whether the action fails, for each episode at its step."""
    failing, random = np.zeros(len(numbers), np.bool_), np.zeros(1, np.uint64)
    for row in range(len(numbers)):
        _seed(random, (stream[0], stream[1], numbers[row], -2 - ages[row]))
        failing[row] = _uniform(random) < chance
    return failing
