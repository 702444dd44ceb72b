"""Components and losses as a user would write them."""

import math

import torch
from torch import nn

from worldsweep.agents.common.decoders import Decoder
from worldsweep.agents.common.hooks import Loss
from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.sets import encoders, model


class Centred(Loss):
    """Its rows depend on each other, so it would notice a batch that was split."""

    def __init__(self, sizes, weight: float = 1.0):
        super().__init__()
        self.weight, self.head = weight, nn.Linear(sizes.state, sizes.embedding)

    def forward(self, batch, embeddings, states, progress):
        assert batch.actions.shape[:2] == batch.is_first.shape == embeddings.shape[:2] == states.shape[:2]
        error = (self.head(states) - embeddings + embeddings.mean(1, keepdim=True)).square().mean()
        return {
            "loss": self.weight * error,
            "progress": progress,
            "rows": states[0].flatten(1)[:, 0].ne(9).sum().float(),
        }


class PerRow(Loss):
    def __init__(self, sizes):
        super().__init__()

    def forward(self, batch, embeddings, states, progress):
        return states.sum(-1)


class FlatEncoder(nn.Module):
    def __init__(self, shape, embedding):
        super().__init__()
        self.shape, self.linear = shape, nn.Linear(math.prod(shape), embedding)

    def forward(self, inputs):
        assert inputs.shape[1:] == self.shape
        return self.linear(inputs.view(len(inputs), -1))


class AbsoluteDecoder(Decoder):
    def __init__(self, state, shape):
        super().__init__()
        self.linear = nn.Sequential(nn.Linear(state, math.prod(shape)), nn.Unflatten(1, shape))

    def forward(self, states):
        return self.linear(states)

    def error(self, states, targets):
        return (self(states) - targets).abs().sum()


class Doubled(WorldModel):
    def __init__(self, settings, context, factor: float = 2):
        super().__init__(settings, context)
        self.decoder.register_forward_hook(lambda *each: each[-1] * factor)


class Squashed(encoders.CellEncoder):
    def table(self):
        return super().table().tanh()


class Pessimist(model.WorldModel):
    def forward(self, *arguments, **options):
        prediction = super().forward(*arguments, **options)
        return prediction._replace(reward=prediction.reward - torch.arange(3.0))
