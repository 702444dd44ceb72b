"""Gymnasium's spaces as the kinds of observation, and the two kinds of action, that agents know."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from PIL import Image

from worldsweep.envs.base import Actions, Choices, Unsuited

MAX_CHOICES, MAX_NUMBERS, MAX_CELLS, MAX_KINDS = 1024, 65_536, 4096, 32_768
SMALLEST_PICTURE = 16  # pixels a side, of one that is not in bytes

Path = tuple[str | int, ...]  # to a part of a Dict or a Tuple


class Sight(NamedTuple):
    shape: tuple[int, ...]
    convert: Callable[[Any], NDArray[Any]]
    cells: tuple[int, ...] = ()
    beside: tuple[tuple[int, ...], int] | None = None


def frames(resolution: int, shape: tuple[int, ...] = (1, 1, 3)) -> Sight:
    """From a grey or colour picture, with its channels first or last; or from a stack of them."""
    row = _row_axis(shape)
    channels = math.prod(shape) // (shape[row] * shape[row + 1])

    def convert(picture: Any) -> NDArray[np.uint8]:
        picture = as_bytes(picture)
        planes = np.moveaxis(picture, (row, row + 1), (0, 1)).reshape(*picture.shape[row : row + 2], -1)
        if planes.shape[2] == 3:
            return _resized(planes, resolution).transpose(2, 0, 1)
        small = np.stack([_resized(plane, resolution) for plane in planes.transpose(2, 0, 1)])
        return small.repeat(3, 0) if len(small) == 1 else small

    return Sight((3 if channels == 1 else channels, resolution, resolution), convert)


def as_bytes(picture: Any) -> NDArray[np.uint8]:
    """Floats run from 0 to 1."""
    picture = np.asarray(picture)
    return (picture * 255 + 0.5 if picture.dtype.kind == "f" else picture).astype(np.uint8, copy=False)


def _resized(picture: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BOX, reducing_gap=2))


def _row_axis(shape: tuple[int, ...]) -> int:
    """The rows and the columns are the two neighbouring axes that hold the most."""
    if len(shape) == 3 and {shape[0], shape[2]} & {1, 3}:
        return 0 if shape[2] in (1, 3) else 1
    return max(range(len(shape) - 1), key=lambda axis: (min(shape[axis : axis + 2]), axis))


def sight(space: Space[Any], resolution: int, flatten: bool) -> Sight:
    """A picture, a grid of small whole numbers, a picture with other things beside it, or else a vector."""
    if found := _picture(space, resolution, flatten) or _grid(space, flatten):
        return found
    if not flatten and isinstance(space, spaces.Dict | spaces.Tuple):
        parts = dict(_parts(space))
        pictures = {
            path: found for path, each in parts.items() if (found := _picture(each, resolution, False))
        }
        if pictures:
            return _mixed(pictures, {path: each for path, each in parts.items() if path not in pictures})
    return _vector(space)


def _picture(space: Space[Any], resolution: int, bytes_only: bool) -> Sight | None:
    if not isinstance(space, spaces.Box) or len(space.shape) not in ((2, 3) if bytes_only else (2, 3, 4)):
        return None
    if space.dtype == np.uint8 and space.high.min() == 255:
        return frames(resolution, space.shape)
    row, top = _row_axis(space.shape), float(space.high.max())
    floating = np.issubdtype(space.dtype, np.floating)
    if bytes_only or min(space.shape[row : row + 2]) < SMALLEST_PICTURE or space.low.any():
        return None
    if top != 255 and not (floating and top == 1):
        return None
    plain = frames(resolution, space.shape)
    return plain._replace(convert=lambda each: plain.convert(_within(each, space) / top))


def _grid(space: Space[Any], integers_only: bool) -> Sight | None:
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return None
    if len(space.shape) not in (2, 3) or np.dtype(space.dtype).kind not in ("iu" if integers_only else "iub"):
        return None
    low, high = map(np.atleast_3d, _bounds(space))
    lowest = low.min((0, 1)).astype(np.int64)
    cells = tuple(int(top) - int(bottom) + 1 for top, bottom in zip(high.max((0, 1)), lowest, strict=True))
    if max(cells) >= 256 or math.prod(cells) > MAX_KINDS or high[..., 0].size > MAX_CELLS:
        return None

    def convert(grid: Any) -> NDArray[np.uint8]:
        values = np.atleast_3d(grid) - lowest
        if values.min() < 0 or (values >= cells).any():
            raise _outside("observation", space)
        return values.astype(np.uint8)

    return Sight(high.shape, convert, cells)


def _within(picture: Any, space: spaces.Box) -> NDArray[Any]:
    if not 0 <= (picture := np.asarray(picture)).min() <= picture.max() <= 1.001 * space.high.max():
        raise _outside("observation", space)
    return picture


def _outside(what: str, space: Space[Any]) -> Unsuited:
    return Unsuited(f"its {what} lies outside the space that it declares, {space}")


def _vector(space: Space[Any]) -> Sight:
    if not space.is_np_flattenable or spaces.flatdim(space) > MAX_NUMBERS:
        raise ValueError(
            f"its observations, {space}, are no picture, grid or vector of at most {MAX_NUMBERS} numbers, "
            "so no agent can use them; the valid choice is env.pixels=true"
        )
    return Sight((spaces.flatdim(space),), lambda each: np.asarray(spaces.flatten(space, each), np.float32))


def _mixed(pictures: dict[Path, Sight], others: dict[Path, Space[Any]]) -> Sight:
    """The pictures become one stack, and the others one vector."""
    side = next(iter(pictures.values())).shape[-1]
    shape = (sum(each.shape[0] for each in pictures.values()), side, side)

    def stack(observation: Any) -> NDArray[np.uint8]:
        return np.concatenate(
            [each.convert(reduce(getitem, path, observation)) for path, each in pictures.items()]
        )

    if not others:
        return Sight(shape, stack)
    vector = _vector(spaces.Tuple(others.values()))

    def convert(observation: Any) -> NDArray[np.uint8]:
        numbers = vector.convert(tuple(reduce(getitem, path, observation) for path in others))
        if not np.isfinite(numbers).all():
            raise Unsuited(f"its observation holds {numbers[~np.isfinite(numbers)][0]}")
        return np.concatenate([stack(observation).ravel(), numbers.view(np.uint8)])

    return Sight((math.prod(shape) + 4 * vector.shape[0],), convert, beside=(shape, vector.shape[0]))


def with_state(frames: Sight, space: Space[Any]) -> Sight:
    """From a pair of a rendered frame and an observation in `space`."""
    if not space.is_np_flattenable or spaces.flatdim(space) > MAX_NUMBERS:
        raise ValueError(
            f"its observations, {space}, make no vector; the valid choice is env.with_state=false"
        )
    return _mixed({(0,): frames}, {(1,): space})


def stacked(one: Sight, count: int) -> Sight:
    """From a sequence of `count` converted observations. Frames join by channel, and vectors end to end."""
    if count == 1:
        return one._replace(convert=itemgetter(0))
    if one.cells:
        raise ValueError("grids cannot be stacked; the valid choice is env.frame_stack=1")
    if not one.beside:
        return Sight((count * one.shape[0], *one.shape[1:]), np.concatenate)
    (channels, *sides), size = one.beside
    cut = math.prod(one.beside[0])
    return Sight(
        (count * one.shape[0],),
        lambda stack: np.concatenate([*(each[:cut] for each in stack), *(each[cut:] for each in stack)]),
        beside=((count * channels, *sides), count * size),
    )


def unstacked(one: Sight, stack: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """The inverse of `stacked`."""
    parts = np.split(stack, [count * math.prod(one.beside[0])]) if one.beside else [stack]
    return [np.concatenate(own) for own in zip(*(np.split(part, count) for part in parts), strict=True)]


def _parts(space: Space[Any], path: Path = ()) -> Iterator[tuple[Path, Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, each in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(each, (*path, key))
    else:
        yield path, space


def observation_check(space: Space[Any]) -> Callable[[Any], None]:
    """It raises Unsuited at a shape or a type that would be misread. Floats of another width are fine."""
    parts = [(path, each) for path, each in _parts(space) if each.shape is not None]

    def check(observation: Any) -> None:
        for path, part in parts:
            name = "observation" + "".join(f"[{key!r}]" for key in path)
            try:
                value = np.asarray(reduce(getitem, path, observation))
            except (LookupError, TypeError, ValueError):
                raise Unsuited(f"it declares {name} as {part}, and gave {observation!r:.80}") from None
            shape, declared = part.shape or (), np.dtype(part.dtype)
            if value.shape != shape and (len(shape) > 1 or value.size != math.prod(shape)):
                raise Unsuited(f"it declares the shape {shape} for its {name}, and gave {value.shape}")
            if value.dtype != declared and (
                value.dtype.kind not in "biuf"
                or (declared == np.uint8 and len(shape) > 1 and np.min(getattr(part, "high", 0)) == 255)
                or (declared.kind != "f" and value.dtype.kind == "f" and (value % 1 != 0).any())
            ):
                raise Unsuited(f"it declares {declared} for its {name}, and gave {value.dtype}")
            if isinstance(part, spaces.Discrete) and not 0 <= value - part.start < part.n:
                raise _outside(f"{name}, {value},", part)

    return check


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
        "can take them. Add a wrapper to env.wrappers that makes them so"
    )


def _bounds(
    space: spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary,
) -> tuple[NDArray[Any], NDArray[Any]]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return np.zeros(space.shape, int), np.ones(space.shape, int)
