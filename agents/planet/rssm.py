"""The recurrent state-space model (Hafner et al. 2019, equation 4) and its reward model.

A state is the deterministic belief and the stochastic latent side by side: [..., belief + latent].
"""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.fast.activations import LANES, gru_gates
from worldsweep.agents.planet.settings import RssmSettings

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "silu": nn.SiLU}


class Gaussian(NamedTuple):
    mean: Tensor
    std: Tensor

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other), summed over the last axis."""
        ratio = (self.std / other.std).square()
        return 0.5 * (ratio + ((self.mean - other.mean) / other.std).square() - 1 - ratio.log()).sum(-1)


class Cell(nn.GRUCell):
    fused = False  # whether to use the CPU's kernel, where no gradient is wanted

    def forward(self, inputs: Tensor, belief: Tensor) -> Tensor:  # type: ignore[override]
        if (
            not self.fused
            or torch.is_grad_enabled()
            or belief.dtype != torch.float32
            or belief.shape[1] < LANES
        ):
            return super().forward(inputs, belief)
        from_input = functional.linear(inputs, self.weight_ih, self.bias_ih)
        return gru_gates(from_input, functional.linear(belief, self.weight_hh, self.bias_hh), belief)


class Rssm(nn.Module):
    def __init__(self, settings: RssmSettings, action: int, embedding: int, ends: bool = False) -> None:
        super().__init__()
        belief, latent, hidden = settings.belief, settings.latent, settings.hidden
        activation = ACTIVATIONS[settings.activation]
        self.sizes, self.state_size, self.min_std = [belief, latent], belief + latent, settings.min_std

        self.cell_input = nn.Sequential(nn.Linear(latent + action, hidden), activation())
        self.cell = Cell(hidden, belief)
        self.prior_head = nn.Sequential(
            nn.Linear(belief, hidden), activation(), nn.Linear(hidden, 2 * latent)
        )
        # One layer on [belief, embedding], split so that the frames' half runs once over all times.
        self.posterior_belief = nn.Linear(belief, hidden, bias=False)
        self.posterior_embedding = nn.Linear(embedding, hidden)
        self.posterior_head = nn.Sequential(activation(), nn.Linear(hidden, 2 * latent))
        self.reward_head = nn.Sequential(
            nn.Linear(self.state_size, hidden),
            activation(),
            nn.Linear(hidden, hidden),
            activation(),
            nn.Linear(hidden, 1 + ends),
        )

    def filter(
        self,
        state: Tensor,
        actions: Tensor,
        embeddings: Tensor,
        noise: Tensor | None,
        first: Tensor | None = None,
    ) -> tuple[Tensor, Gaussian]:
        """From `state` [rows, state], take each action [time, rows, action] and see the frame after it.

        Returns the states [time, rows, state] and the posteriors that their latents came from. Those are
        sampled with standard normal `noise` [time, rows, latent], or else are the means. The state is blanked
        before each frame that is an episode's `first` [time, rows].
        """
        belief, latent = state.split(self.sizes, dim=-1)
        beliefs, latents, posteriors = [], [], []
        keeps = None if first is None else (~first)[..., None].to(state.dtype)
        for action, evidence, draw, keep in zip(
            actions, self.posterior_embedding(embeddings), _draws(noise), _draws(keeps), strict=False
        ):
            if keep is not None:
                belief, latent = belief * keep, latent * keep
            belief = self._advance(belief, latent, action)
            posterior = self.posterior_head(self.posterior_belief(belief) + evidence)
            latent = self._latent(posterior, draw)
            beliefs.append(belief)
            latents.append(latent)
            posteriors.append(posterior)
        states = torch.cat([torch.stack(beliefs), torch.stack(latents)], dim=-1)
        return states, self._gaussian(torch.stack(posteriors))

    def rollout(self, state: Tensor, actions: Tensor, noise: Tensor | None) -> Iterator[Tensor]:
        """The state [rows, state] after each of `actions` [time, rows, action], with no frame seen."""
        belief, latent = state.split(self.sizes, dim=-1)
        for action, draw in zip(actions, _draws(noise), strict=False):
            belief = self._advance(belief, latent, action)
            latent = self._latent(self.prior_head(belief), draw)
            yield torch.cat([belief, latent], dim=-1)

    def prior(self, states: Tensor) -> Gaussian:
        """What the beliefs of `states` alone say of their latents."""
        return self._gaussian(self.prior_head(states[..., : self.sizes[0]]))

    def outcome(self, states: Tensor) -> Tensor:
        """Of the action that led to each state: its reward and, with `ends`, the logit of termination."""
        return self.reward_head(states)

    def _advance(self, belief: Tensor, latent: Tensor, action: Tensor) -> Tensor:
        return self.cell(self.cell_input(torch.cat([latent, action], dim=-1)), belief)

    def _gaussian(self, parameters: Tensor) -> Gaussian:
        mean, spread = parameters.chunk(2, dim=-1)
        return Gaussian(mean, functional.softplus(spread.contiguous()) + self.min_std)

    def _latent(self, parameters: Tensor, draw: Tensor | None) -> Tensor:
        if draw is None:
            return parameters[..., : self.sizes[1]]
        return torch.addcmul(*self._gaussian(parameters), draw.to(parameters.dtype))


def _draws(noise: Tensor | None) -> Iterable[Tensor | None]:
    return repeat(None) if noise is None else noise.unbind()
