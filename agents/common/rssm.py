"""The recurrent state-space model (Hafner et al. 2019, equation 4).

A state is the deterministic belief and the stochastic latent side by side: [..., belief + latent].
Latents are sampled with the standard normal `noise` that is given. With None they are their means.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.common.distributions import Gaussian
from worldsweep.agents.common.mlp import Activation, Mlp


class Rssm(nn.Module):
    def __init__(
        self,
        action: int,
        embedding: int,
        belief: int,
        latent: int,
        hidden: int,
        activation: Activation,
        min_std: float,
    ) -> None:
        super().__init__()
        self.sizes, self.state_size, self.min_std = [belief, latent], belief + latent, min_std
        self.cell_input = nn.Sequential(nn.Linear(latent + action, hidden), activation())
        self.cell = nn.GRUCell(hidden, belief)
        self.prior_head = Mlp(belief, hidden, 2 * latent, activation=activation)
        # Together these two are one linear layer on the belief and the embedding.
        self.posterior_belief = nn.Linear(belief, hidden, bias=False)
        self.posterior_embedding = nn.Linear(embedding, hidden)
        self.posterior_head = nn.Sequential(activation(), nn.Linear(hidden, 2 * latent))

    def initial_state(self, rows: int) -> Tensor:
        return self.cell.weight_hh.new_zeros(rows, self.state_size)

    def step(self, belief: Tensor, latent: Tensor, action: Tensor) -> Tensor:
        """The next belief: h' = f(h, s, a)."""
        return self.cell(self.cell_input(torch.cat([latent, action], -1)), belief)

    def prior(self, states: Tensor) -> Gaussian:
        """p(s | h)."""
        return self._gaussian(self.prior_head(states[..., : self.sizes[0]]))

    def observe(
        self,
        state: Tensor,
        actions: Tensor,
        embeddings: Tensor,
        noise: Tensor | None,
        is_first: Tensor | None = None,
    ) -> tuple[Tensor, Gaussian]:
        """From `state` [rows, state], take each action [time, rows, action] and observe what follows it.

        Returns the states [time, rows, state] and their posteriors q(s | h, o). The state and the action are
        zero before an observation that `is_first` [time, rows] in its episode.
        """
        belief, latent = state.split(self.sizes, -1)
        beliefs, latents, posteriors = [], [], []
        kept = None if is_first is None else (~is_first)[..., None].to(state.dtype)
        actions = actions if kept is None else actions * kept
        for time, evidence in enumerate(self.posterior_embedding(embeddings)):
            if kept is not None:
                belief, latent = belief * kept[time], latent * kept[time]
            belief = self.step(belief, latent, actions[time])
            posterior = self.posterior_head(self.posterior_belief(belief) + evidence)
            latent = self._sample(posterior, noise, time)
            beliefs.append(belief)
            latents.append(latent)
            posteriors.append(posterior)
        states = torch.cat([torch.stack(beliefs), torch.stack(latents)], -1)
        return states, self._gaussian(torch.stack(posteriors))

    def imagine(
        self, state: Tensor, policy: Callable[[Tensor, int], Tensor], horizon: int, noise: Tensor | None
    ) -> Iterator[Tensor]:
        """Each state that follows `state` under the prior. `policy` is given a state and its time."""
        belief, latent = state.split(self.sizes, -1)
        for time in range(horizon):
            belief = self.step(belief, latent, policy(state, time))
            latent = self._sample(self.prior_head(belief), noise, time)
            yield (state := torch.cat([belief, latent], -1))

    def _gaussian(self, parameters: Tensor) -> Gaussian:
        mean, spread = parameters.chunk(2, -1)
        return Gaussian(mean, functional.softplus(spread.contiguous()) + self.min_std)

    def _sample(self, parameters: Tensor, noise: Tensor | None, time: int) -> Tensor:
        if noise is None:
            return parameters[..., : self.sizes[1]]
        return self._gaussian(parameters).sample(noise[time])
