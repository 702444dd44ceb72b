"""Gymnasium's spaces as the three kinds of observation, and the two kinds of action, that agents know."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from PIL import Image

from worldsweep.envs.base import Actions, Choices

MAX_CHOICES, MAX_NUMBERS, MAX_CELLS, MAX_KINDS = 1024, 65_536, 4096, 32_768


class Sight(NamedTuple):
    shape: tuple[int, ...]
    convert: Callable[[Any], NDArray[Any]]
    cells: tuple[int, ...] = ()


def frames(resolution: int) -> Sight:
    """From grey or colour pictures, with their channels first or last."""

    def convert(picture: Any) -> NDArray[np.uint8]:
        picture = np.atleast_3d(picture)
        picture = picture if picture.shape[2] in (1, 3) else picture.transpose(1, 2, 0)
        image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        small = image.resize((resolution, resolution), Image.Resampling.BOX, reducing_gap=2).convert("RGB")
        return np.asarray(small).transpose(2, 0, 1)

    return Sight((3, resolution, resolution), convert)


def sight(space: Space[Any], resolution: int) -> Sight:
    """Bytes in two or three axes are a picture, and small whole numbers a grid. The rest is flattened."""
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary) and len(space.shape) in (
        2,
        3,
    ):
        low, high = map(np.atleast_3d, _bounds(space))
        if space.dtype == np.uint8 and high.min() == 255:
            if not {high.shape[0], high.shape[2]} & {1, 3}:
                raise ValueError(f"pictures have 1 or 3 channels, and its observations are {space.shape}")
            return frames(resolution)
        if np.issubdtype(space.dtype, np.integer):
            lowest = low.min((0, 1)).astype(np.int64)
            cells = tuple(
                int(top) - int(bottom) + 1 for top, bottom in zip(high.max((0, 1)), lowest, strict=True)
            )
            if max(cells) < 256 and math.prod(cells) <= MAX_KINDS and high[..., 0].size <= MAX_CELLS:
                return Sight(high.shape, lambda grid: (np.atleast_3d(grid) - lowest).astype(np.uint8), cells)
    if not space.is_np_flattenable or spaces.flatdim(space) > MAX_NUMBERS:
        raise ValueError(
            f"its observations, {space}, are no picture, grid or vector of at most {MAX_NUMBERS} numbers, "
            "so no agent can use them; the valid choice is env.pixels=true"
        )
    return Sight((spaces.flatdim(space),), lambda each: np.asarray(spaces.flatten(space, each), np.float32))


def reach(space: Space[Any]) -> tuple[Actions | Choices, Callable[[NDArray[Any]], Any]]:
    """The agent's actions, and the map from one of them to the environment's. Continuous ones lie in ±1."""
    if isinstance(space, spaces.Discrete):
        return Choices(int(space.n)), lambda choice: int(space.start + choice)
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        (low, high), dtype = (bound.astype(float) for bound in _bounds(space)), space.dtype
        if not np.isfinite([low, high]).all():
            raise ValueError(f"its actions, {space}, have no bounds, so no agent can choose among them")
        if np.issubdtype(dtype, np.floating):
            return (
                Actions(low.size, -1.0, 1.0),
                lambda action: (
                    (low + (action.reshape(low.shape) + 1) / 2 * (high - low)).clip(low, high).astype(dtype)
                ),
            )
        counts = [int(count) for count in (high - low + 1).flat]
        if math.prod(counts) <= MAX_CHOICES:
            return Choices(math.prod(counts)), lambda choice: (
                low + np.reshape(np.unravel_index(choice, counts), low.shape)
            ).astype(dtype)
    raise ValueError(
        f"its actions, {space}, are neither bounded numbers nor at most {MAX_CHOICES} choices, so no agent "
        "can take them. Register it with a wrapper that makes them so"
    )


def _bounds(
    space: spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary,
) -> tuple[NDArray[Any], NDArray[Any]]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return np.zeros(space.shape, int), np.ones(space.shape, int)
