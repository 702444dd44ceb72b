"""Transformer layers over a set of objects that have places on a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.mlp import Mlp
from worldsweep.agents.sets.settings import LayerSettings

TAIL = 8
ACTION_WIDTH = 8
MASKED = 1e4  # taken off the scores of keys beyond the window


class Objects(NamedTuple):
    features: Tensor  # [rows, objects, width]
    places: Tensor  # [rows or 1, heads or 1, objects, 2]

    def repeated(self, rows: int) -> "Objects":
        """Each row as many times over as makes `rows`."""
        return Objects(*(_repeat(part, rows) if len(part) == len(self.features) else part for part in self))


def _repeat(values: Tensor, rows: int) -> Tensor:
    return values if len(values) == rows else values.repeat_interleave(rows // len(values), 0)


def with_action(features: Tensor, action: Tensor) -> Tensor:
    """Append `action` [rows, width] to every object."""
    return torch.cat([features, action[:, None].expand(-1, features.shape[1], -1)], -1)


def grid_places(shape: Sequence[int], device: torch.device) -> Tensor:
    """The x and y of each cell: [objects, 2]."""
    return torch.cartesian_prod(*(torch.arange(side, device=device) for side in shape)).float()


def _edge_distances(places: Tensor) -> Tensor:
    return torch.cat([places, places[-1] - places], 1)


class PositionalEncoding(nn.Module):
    """Makes a grid a set, and gives each object a tail that says where it is.

    A `learned` tail belongs to one size of world. An `edges` tail only marks the two outermost rings.
    """

    def __init__(self, kind: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.kind, self.width = kind, 0 if kind == "none" else TAIL
        if kind == "learned":
            self.tail = nn.Parameter(_edge_distances(grid_places(shape, torch.device("cpu"))).repeat(1, 2))

    def forward(self, grid: Tensor) -> Objects:
        features, places = grid.flatten(1, 2), grid_places(grid.shape[1:3], grid.device)
        if self.width:
            distances = _edge_distances(places)
            tail = (
                self.tail if self.kind == "learned" else 2.0 * torch.cat([distances == 0, distances == 1], 1)
            )
            features = torch.cat([features, tail.expand(len(grid), -1, -1)], -1)
        return Objects(features, places[None, None])


class Attention(nn.Module):
    """With `relative`, scores depend on where a key lies from its query.

    Rotary embeddings tell the directions apart, each of which is learned for itself, and every head pays
    for distance: the first `distance_penalty` a cell, and each other a quarter of the one before. None
    attends to what lies beyond the `window`.
    """

    slopes: Tensor

    def __init__(self, width: int, settings: LayerSettings, relative: bool, query_width: int = 0) -> None:
        super().__init__()
        if not settings.heads:
            raise ValueError("a bottleneck needs agent.layer.heads")
        if width % (multiple := settings.heads * (1 + relative)):
            raise ValueError(
                f"with this agent.layer.heads, objects must be a multiple of {multiple} wide, not {width}"
            )
        self.heads, self.relative, self.window = settings.heads, relative, settings.window
        self.query, self.key = nn.Linear(query_width or width, width), nn.Linear(width, width)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        slopes = settings.distance_penalty * 0.25 ** torch.arange(self.heads)
        self.register_buffer("slopes", slopes[:, None, None], persistent=False)

    def forward(self, queries: Objects, keys: Objects, *, or_nothing: bool = False) -> Tensor:
        """`or_nothing` adds a key that scores 0 and has no value."""
        (q, k, bias), v = self._project(queries, keys), self._split(self.value(keys.features))
        if or_nothing:
            k, v = (functional.pad(each, (0, 0, 0, 1)) for each in (k, v))
            bias = None if bias is None else functional.pad(bias, (0, 1))
        return self._merge(self.attend(q, k, v, bias))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, bias)

    def scores(self, queries: Objects, keys: Objects) -> Tensor:
        """[rows, heads, queries, keys]."""
        q, k, bias = self._project(queries, keys)
        scores = q / math.sqrt(q.shape[-1]) @ k.mT
        return scores if bias is None else scores + bias

    def read(self, weights: Tensor, keys: Objects) -> Tensor:
        return self._merge(weights @ self._split(self.value(keys.features)))

    def _project(self, queries: Objects, keys: Objects) -> tuple[Tensor, Tensor, Tensor | None]:
        q, k = self._split(self.query(queries.features)), self._split(self.key(keys.features))
        if not self.relative:
            return q, k, None
        across, down = (
            queries.places[..., :, None, axis] - keys.places[..., None, :, axis] for axis in (0, 1)
        )
        bias = -self.slopes * (distances := across.abs() + down.abs())
        if self.window is not None:
            bias = bias - MASKED * (distances > self.window)
        return _rotated(q, queries.places), _rotated(k, keys.places), bias

    def _merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))

    def _split(self, features: Tensor) -> Tensor:
        return features.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _rotated(features: Tensor, places: Tensor) -> Tensor:
    """Half of the pairs of `features` turn with x and half with y, from a quarter circle a cell downwards."""
    pairs = torch.view_as_complex(features.unflatten(-1, (-1, 2)))
    speeds = math.pi / 2 * 0.5 ** torch.arange(math.ceil(pairs.shape[-1] / 2), device=places.device)
    angles = (places[..., None, :] * speeds[:, None]).flatten(-2)[..., : pairs.shape[-1]]
    return torch.view_as_real(pairs * torch.complex(angles.cos(), angles.sin())).flatten(-2)


class Layer(nn.Module):
    """Attention, then `depth` dense layers. The action enters only those, outside the residual path.

    There may be several actions for each row of objects, which then share the attention.
    """

    def __init__(self, width: int, settings: LayerSettings, depth: int, action_width: int = 0) -> None:
        super().__init__()
        self.post_norm = settings.norm == "post"
        self.attention = Attention(width, settings, settings.relative) if settings.heads else None
        self.attention_norm = nn.LayerNorm(width) if settings.heads else nn.Identity()
        self.dense = Mlp(width + action_width, *[settings.hidden] * (depth - 1), width)
        self.dense_norm = nn.LayerNorm(width)

    def forward(self, objects: Objects, action: Tensor | None = None) -> Objects:
        features, places = objects
        if self.attention and self.post_norm:
            features = self.attention_norm(features + self.attention(objects, objects))
        elif self.attention:
            normal = Objects(self.attention_norm(features), places)
            features = features + self.attention(normal, normal)
        inputs = features if self.post_norm else self.dense_norm(features)
        if action is not None:
            features, places = Objects(features, places).repeated(len(action))
            inputs = with_action(_repeat(inputs, len(action)), action)
        features = features + self.dense(inputs)
        return Objects(self.dense_norm(features) if self.post_norm else features, places)


def pooled(features: Tensor, kind: str) -> Tensor:
    return features.mean(1) if kind == "mean" else features.amax(1)
