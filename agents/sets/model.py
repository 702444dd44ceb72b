"""The world model: selection, dynamics, integration, and the reward and termination that follow."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.distributions import TwoHot
from worldsweep.agents.common.mlp import Mlp
from worldsweep.agents.sets.bottlenecks import Selection, build_bottleneck
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.layers import (
    ACTION_WIDTH,
    Layer,
    Objects,
    PositionalEncoding,
    pooled,
    with_action,
)
from worldsweep.agents.sets.settings import LayerSettings, ModelSettings
from worldsweep.envs.base import Choices

HEAD_WIDTH = 64


class Prediction(NamedTuple):
    features: Tensor  # [rows, width, height, features]
    reward: Tensor  # logits [rows, atoms]
    termination: Tensor  # logits [rows, 2]
    selection: Selection
    predicted: Objects  # what became of the selection


class WorldModel(nn.Module):
    def __init__(
        self,
        settings: ModelSettings,
        layer: LayerSettings,
        features: int,
        shape: tuple[int, ...],
        actions: int,
    ) -> None:
        super().__init__()
        self.settings, self.pooling, self.action_width = settings, layer.pooling, max(ACTION_WIDTH, actions)
        self.positions = PositionalEncoding(layer.tail, shape)
        self.actions, self.whole = Choices(actions), not settings.bottleneck.in_use
        width = features + self.positions.width
        self.overview = nn.ModuleList(nn.Linear(features, features) for _ in range(2 * settings.overview))
        self.bottleneck = build_bottleneck(width, self.action_width, settings.bottleneck, layer)
        self.dynamics = Layer(width, layer, 2, self.action_width)
        self.narrow = nn.Linear(width, features)
        self.norm = None if settings.residual else nn.LayerNorm(features)

        both = 2 * width + self.action_width
        self.outcome_layers = nn.ModuleList(
            Layer(both, layer, layer.depth) for _ in range(settings.outcome_layers)
        )
        self.outcome = nn.Linear(both, HEAD_WIDTH)
        self.reward = Mlp(HEAD_WIDTH, HEAD_WIDTH, HEAD_WIDTH, settings.reward_atoms)
        self.termination = Mlp(HEAD_WIDTH, HEAD_WIDTH, HEAD_WIDTH, 2)
        if settings.predict_action:
            self.inverse_width = width + (features if self.whole else width)  # one tail is enough
            self.inverse_layer = Layer(self.inverse_width, layer, 1)
            self.inverse = nn.Linear(self.inverse_width, actions)

    def forward(
        self,
        grid: Tensor,
        actions: Tensor,
        changed: Tensor | None = None,
        snap: Callable[[Tensor], Tensor] | None = None,
    ) -> Prediction:
        """A row of prediction for each of `actions` [rows, k]. Only training knows what `changed`.

        `snap` gives the features of the cells that a prediction stands for. A raw prediction also carries its
        neighbourhood, which the outcome head would learn by heart.
        """
        objects, action = (
            self.positions(self._with_overview(grid)),
            Choices(self.action_width).to_vectors(actions.flatten()),
        )
        selection = self.bottleneck.select(objects, action, changed)
        predicted = self.dynamics(selection.objects, action)
        output = self.bottleneck.integrate(objects, selection, predicted, action, self.narrow)
        output = output.view(*actions.shape, *grid.shape[1:])
        next_features = (self.norm(output) if self.norm else grid[:, None] + output).flatten(0, 1)
        if self.whole:
            snaps = self.settings.snapped_outcome and self.settings.discrete
            cells = snap(next_features) if snap and snaps else next_features
            predicted = Objects(self.positions(cells).features.detach(), predicted.places)

        current = selection.objects.repeated(len(action)).features
        both = Objects(with_action(torch.cat([current, predicted.features], -1), action), predicted.places)
        for layer in self.outcome_layers:
            both = layer(both)
        summary = pooled(self.outcome(both.features).relu(), self.pooling)
        return Prediction(
            next_features, self.reward(summary), self.termination(summary), selection, predicted
        )

    def _with_overview(self, grid: Tensor) -> Tensor:
        """Tells every object which kinds there are, as attention that pays for distance cannot."""
        if not self.overview:
            return grid
        return grid + self.overview[1](self.overview[0](grid).flatten(1, 2).max(1).values)[:, None, None]

    def losses(
        self, encoder: Encoder, grid: Tensor, batch: Transitions
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """Equation 1's terms but for TD, each [rows]. `grid` is the encoding of the batch's `obs`."""
        settings = self.settings
        changed = encoder.cells.changed(batch) if settings.bottleneck.guided and not self.whole else None
        prediction = self(grid, batch.action[:, None], changed, lambda _: encoder(batch.next_obs))
        error = encoder.error(prediction.features, batch.next_obs, settings.discrete)
        losses = {
            "dynamics": settings.dynamics_weight * error,
            "reward": TwoHot(prediction.reward).loss(batch.reward),
            "termination": functional.cross_entropy(
                prediction.termination, batch.terminated.long(), reduction="none"
            ),
        }
        if prediction.selection.loss is not None:
            losses["selection"] = prediction.selection.loss
        if settings.predict_action:
            both = torch.cat([prediction.selection.objects.features, prediction.predicted.features], -1)
            objects = self.inverse_layer(
                Objects(both[..., : self.inverse_width], prediction.predicted.places)
            )
            logits = self.inverse(objects.features.mean(1))
            losses["action"] = functional.cross_entropy(logits, batch.action, reduction="none")
        return prediction, losses
