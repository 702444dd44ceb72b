"""From codes [rows, width, height] to objects' features [rows, width, height, features], and back."""

import math
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.sets.cells import Cells

SHARPNESS = 0.25  # of the logits, per unit of squared distance


class Encoder(nn.Module):
    has_cells = False  # whether each object is one cell, so that a prediction can be snapped to a code

    def __init__(self, cells: Cells, features: int) -> None:
        super().__init__()
        self.cells, self.features = cells, features

    def snap(self, features: Tensor) -> Tensor:
        """The codes that `features` stand for."""
        raise NotImplementedError

    def error(self, features: Tensor, codes: Tensor, discrete: bool) -> Tensor:
        """The dynamics loss of each row, whose predicted `features` should be those of `codes`."""
        return (features - self(codes).detach()).square().mean((1, 2, 3))


class CellEncoder(Encoder):
    """One object for each cell: the sum of its channels' embeddings, normalised."""

    has_cells = True
    offsets: Tensor

    def __init__(self, cells: Cells, features: int) -> None:
        super().__init__(cells, features)
        self.embedding, self.norm = nn.Embedding(sum(cells.sizes), features), nn.LayerNorm(features)
        self.register_buffer("offsets", torch.tensor([0, *accumulate(cells.sizes[:-1])]), persistent=False)

    def table(self) -> Tensor:
        """The features of each code. There are far fewer codes than objects in a batch."""
        return self.norm(self.embedding(self.cells.symbols + self.offsets).sum(1))

    def forward(self, codes: Tensor) -> Tensor:
        return self.table().index_select(0, codes.flatten()).unflatten(0, codes.shape)

    def logits(self, features: Tensor) -> Tensor:
        """How near each object is to each kind of cell met so far: [rows, kinds, width, height]."""
        kinds = self.table()[self.cells.kinds]
        nearness = functional.linear(features, 2 * SHARPNESS * kinds, -SHARPNESS * kinds.square().sum(1))
        return nearness.permute(0, 3, 1, 2)

    def snap(self, features: Tensor) -> Tensor:
        return self.cells.kinds.take(self.logits(features).argmax(1))

    def error(self, features: Tensor, codes: Tensor, discrete: bool) -> Tensor:
        if discrete:
            targets = self.cells.places.take(codes)
            return functional.cross_entropy(self.logits(features), targets, reduction="none").sum((1, 2))
        return super().error(features, codes, discrete)


class Merging(Encoder):
    """Makes all the objects of another encoder a single wide one."""

    has_cells = False

    def __init__(self, cells: Cells, features: int, shape: tuple[int, ...], width: int) -> None:
        super().__init__(cells, features)
        self.features = width
        self.merge = nn.Sequential(nn.Linear(math.prod(shape) * features, width), nn.LayerNorm(width))

    def forward(self, codes: Tensor) -> Tensor:
        return self.merge(super().forward(codes).flatten(1))[:, None, None]


class VectorEncoder(Merging, CellEncoder):
    """NOSET's."""


class RawEncoder(Encoder):
    """Dyna's: a cell's own numbers, padded with zeros. Predictions are rounded and clipped."""

    def __init__(self, cells: Cells, features: int) -> None:
        super().__init__(cells, features)
        if features < len(cells.sizes):
            raise ValueError(f"raw cells need agent.encoder.features of {len(cells.sizes)} or more")

    def forward(self, codes: Tensor) -> Tensor:
        return functional.pad(self.cells.symbols[codes].float(), (0, self.features - len(self.cells.sizes)))

    def snap(self, features: Tensor) -> Tensor:
        rounded = features[..., : len(self.cells.sizes)].round().clamp(min=0)
        return self.cells.codes(rounded.minimum(self.cells.symbols[-1]))

    def error(self, features: Tensor, codes: Tensor, discrete: bool) -> Tensor:
        return (features - self(codes))[..., : len(self.cells.sizes)].square().mean((1, 2, 3))
