"""TD-MPC2's networks (equation 2). The model has no decoder."""

import copy
import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.base import Context
from worldsweep.agents.common.distributions import SymlogTwoHot
from worldsweep.agents.common.hooks import AddedLosses, Sizes
from worldsweep.agents.common.mlp import ACTIVATIONS
from worldsweep.agents.tdmpc2.settings import NetworkSettings, Tdmpc2Settings
from worldsweep.envs.base import Actions

LOG_STD = (-10, 2)


class WorldModel(nn.Module):
    def __init__(self, settings: Tdmpc2Settings, context: Context) -> None:
        super().__init__()
        assert isinstance(context.spec.actions, Actions)
        self.space, self.sizes = context.spec.actions, (sizes := settings.networks)
        latent, action, hidden = sizes.latent, context.spec.actions.size, [sizes.width] * 2
        shape = context.augmentation.input_shape
        self.preprocess = Pixels() if (sees_frames := len(shape) > 1) else nn.Identity()
        if sees_frames:
            shape = (settings.vision.stack * shape[0], *shape[1:])
        if settings.encoder.target:
            self.encoder = settings.encoder.build(nn.Module, shape, latent)
        elif sees_frames:
            self.encoder = _convolutions(shape, settings.vision.layers, latent)
        else:
            widths = shape[0], *[sizes.encoder_width] * (sizes.encoder_layers - 1), latent
            self.encoder = _mlp(sizes, *widths).append(nn.LayerNorm(latent))
        self.dynamics = _mlp(sizes, latent + action, *hidden, latent).append(nn.LayerNorm(latent))
        self.reward_head = _scalar_head(sizes, latent + action)
        self.q_heads = nn.ModuleList(QHead(sizes, latent + action) for _ in range(sizes.q_heads))
        self.target_q_heads = copy.deepcopy(self.q_heads).requires_grad_(False)
        ends = settings.ends and context.spec.terminates
        self.termination_head = _mlp(sizes, latent, *hidden, 1) if ends else None
        self.added_losses = AddedLosses(settings.losses, Sizes(latent, latent, action))

    def encode(self, observations: Tensor) -> Tensor:
        """From [rows, ...] to [rows, latent]."""
        return self._simnorm(self.encoder(self.preprocess(observations)))

    def step(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self._simnorm(self.dynamics(self._joined(latents, actions)))

    def reward(self, latents: Tensor, actions: Tensor) -> SymlogTwoHot:
        return SymlogTwoHot(self.reward_head(self._joined(latents, actions)), self.sizes.bound)

    def q(
        self, latents: Tensor, actions: Tensor, *, target: bool = False, dropout: bool = False
    ) -> SymlogTwoHot:
        """Of every head: [heads, ...]."""
        inputs, heads = self._joined(latents, actions), self.target_q_heads if target else self.q_heads
        return SymlogTwoHot(torch.stack([head(inputs, dropout) for head in heads]), self.sizes.bound)

    def two_values(self, latents: Tensor, actions: Tensor, **options: bool) -> Tensor:
        """Q according to two heads that are drawn at random: [2, ...]."""
        values = self.q(latents, actions, **options).mean()
        if len(values) == 2:
            return values
        return values.index_select(0, torch.rand(len(values), device=values.device).argsort()[:2])

    def _joined(self, latents: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([latents, (actions - self.space.middle) / self.space.radius], -1)

    def _simnorm(self, features: Tensor) -> Tensor:
        """A softmax over each group of features (equation 5)."""
        return features.unflatten(-1, (-1, self.sizes.simplex)).softmax(-1).flatten(-2)


class Pixels(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames.float().mul_(1 / 255).sub_(0.5)


class QHead(nn.Module):
    def __init__(self, sizes: NetworkSettings, inputs: int) -> None:
        super().__init__()
        first, *rest = _scalar_head(sizes, inputs)
        self.first, self.rest, self.rate = first, nn.Sequential(*rest), sizes.dropout

    def forward(self, inputs: Tensor, dropout: bool) -> Tensor:
        return self.rest(functional.dropout(self.first(inputs), self.rate, training=dropout))


class PolicyPrior(nn.Module):
    """A normal distribution, squashed by tanh."""

    def __init__(self, sizes: NetworkSettings, space: Actions) -> None:
        super().__init__()
        self.space, self.layers = space, _mlp(sizes, sizes.latent, sizes.width, sizes.width, 2 * space.size)

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """A sample, and minus its log-probability before squashing, times the number of action dimensions."""
        (low, high), (mean, spread) = LOG_STD, self.layers(latents).chunk(2, -1)
        log_std, noise = low + (high - low) / 2 * (spread.tanh() + 1), torch.randn_like(mean)
        surprisal = (noise.square() / 2 + log_std + math.log(2 * math.pi) / 2).sum(-1)
        return self._squashed(mean + log_std.exp() * noise), surprisal * mean.shape[-1]

    def mode(self, latents: Tensor) -> Tensor:
        return self._squashed(self.layers(latents).chunk(2, -1)[0])

    def _squashed(self, values: Tensor) -> Tensor:
        return self.space.middle + self.space.radius * values.tanh()


def _mlp(sizes: NetworkSettings, *widths: int) -> nn.Sequential:
    """Each hidden layer is linear, LayerNorm and an activation."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [linear := nn.Linear(before, after), nn.LayerNorm(after), ACTIVATIONS[sizes.activation]()]
        nn.init.normal_(linear.weight, std=0.02)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(*layers[:-2])


def _scalar_head(sizes: NetworkSettings, inputs: int) -> nn.Sequential:
    """The logits of a reward or a value, which at first is 0."""
    head = _mlp(sizes, inputs, sizes.width, sizes.width, sizes.bins)
    nn.init.zeros_(head[-1].get_parameter("weight"))
    return head


def _convolutions(shape: tuple[int, ...], layers: list[list[int]], latent: int) -> nn.Sequential:
    """A linear layer follows only if they do not end in as many numbers as the latent has."""
    network, before, side = nn.Sequential(), shape[0], shape[-1]
    for channels, kernel, stride in layers:
        network.extend([nn.Conv2d(before, channels, kernel, stride), nn.ReLU()])
        before, side = channels, (side - kernel) // stride + 1
        if side < 1:
            raise ValueError(f"frames of {shape[-1]} pixels are too small for agent.vision.layers")
    if before * side**2 == latent:
        return nn.Sequential(*[*network][:-1], nn.Flatten())
    return nn.Sequential(*network, nn.Flatten(), nn.Linear(before * side**2, latent), nn.LayerNorm(latent))
