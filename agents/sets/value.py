"""The value estimator: from a grid of objects to a distribution over each action's return."""

import math
from typing import Any

from torch import Tensor, nn

from worldsweep.agents.common.mlp import Mlp
from worldsweep.agents.sets.layers import Layer, PositionalEncoding, pooled
from worldsweep.agents.sets.settings import LayerSettings, ValueSettings

HEAD_WIDTH = 64


class Neighbourhoods(nn.Module):
    """Residual 3×3 convolutions: each object reads its neighbours, with weights for each direction."""

    def __init__(self, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.entry = nn.Linear(features, width)
        self.layers: Any = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(layers))

    def forward(self, grid: Tensor) -> Tensor:
        grid = self.entry(grid)
        for layer in self.layers:
            grid = grid + layer(grid.relu().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return grid


class ValueNetwork(nn.Module):
    def __init__(
        self,
        settings: ValueSettings,
        layer: LayerSettings,
        features: int,
        shape: tuple[int, ...],
        actions: int,
    ) -> None:
        super().__init__()
        self.atoms, self.pooling = settings.atoms, layer.pooling
        self.local: nn.Module = nn.Identity()
        if settings.local_layers:
            self.local = Neighbourhoods(features, settings.local_width, settings.local_layers)
            features = settings.local_width
        self.positions = PositionalEncoding(layer.tail if settings.attention_layers else "none", shape)
        width = features + self.positions.width
        self.layers = nn.ModuleList(
            Layer(width, layer, layer.depth) for _ in range(settings.attention_layers)
        )
        self.widen = nn.Linear(width, settings.pooled_width)
        self.head = Mlp(settings.pooled_width, HEAD_WIDTH, HEAD_WIDTH, actions * settings.atoms)
        last = self.head[-1]
        assert isinstance(last, nn.Linear)
        last.bias.data.view(actions, -1)[:, -1] += math.log(settings.start / (1 - settings.start))

    def forward(self, grid: Tensor) -> Tensor:
        """Logits [rows, actions, atoms]."""
        objects = self.positions(self.local(grid))
        for layer in self.layers:
            objects = layer(objects)
        summary = pooled(self.widen(objects.features).relu(), self.pooling)
        return self.head(summary).unflatten(1, (-1, self.atoms))
