"""The value estimator: from a grid of objects to a distribution over each action's return."""

import math
from typing import Any

from torch import Tensor, nn

from worldsweep.agents.fast.convolution import CHANNELS, add_convolution
from worldsweep.agents.sets.layers import Fusable, Layer, Mlp, Placing, pooled
from worldsweep.agents.sets.settings import LayerSettings, ValueSettings

HEAD_WIDTH = 64


class Neighbourhoods(Fusable):
    """Residual 3×3 convolutions: each object hears its neighbours, with weights for each direction."""

    def __init__(self, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.entry = nn.Linear(features, width)
        self.layers: Any = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(layers))

    def forward(self, grid: Tensor) -> Tensor:
        grid = self.entry(grid)
        for layer in self.layers:
            if self.fused and grid.shape[-1] == CHANNELS:
                grid = add_convolution(grid + layer.bias, grid.relu(), layer.weight)
            else:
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
        self.placing = Placing(layer.tail if settings.attention_layers else "none", shape)
        width = features + self.placing.width
        if settings.attention_layers and layer.heads and width % (layer.heads * (1 + layer.relative)):
            raise ValueError(f"agent.layer.heads does not divide the value network's objects, {width} wide")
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
        objects = self.placing(self.local(grid))
        for layer in self.layers:
            objects = layer(objects)
        summary = pooled(self.widen(objects.features).relu(), self.pooling)
        return self.head(summary).unflatten(1, (-1, self.atoms))
