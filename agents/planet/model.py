"""PlaNet's world model and its loss (Hafner et al. 2019). Sequences are [time, rows, ...]."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.base import Context
from worldsweep.agents.common.distributions import balanced_kl, symexp, symlog
from worldsweep.agents.common.hooks import AddedLosses, Sizes
from worldsweep.agents.common.mlp import ACTIVATIONS, Mlp
from worldsweep.agents.common.preprocessing import Preprocessing
from worldsweep.agents.common.replay import Batch
from worldsweep.agents.common.rssm import Rssm
from worldsweep.agents.planet.networks import build_decoder, build_encoder
from worldsweep.agents.planet.settings import PlanetSettings


class Noise(NamedTuple):
    """The random numbers of one update: those that dequantise the frames, and those that sample latents."""

    observations: Tensor | None
    targets: Tensor | None
    latents: Tensor


class WorldModel(nn.Module):
    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__()
        spec, vision, sizes = context.spec, settings.vision, settings.rssm
        self.settings, self.spec, self.ends = settings, spec, settings.learns_ends(spec)
        action, hidden, activation = spec.actions.size, sizes.hidden, ACTIVATIONS[sizes.activation]
        self.preprocess = Preprocessing(spec, vision.bits, vision.zero_level)
        self.encoder = build_encoder(settings, spec, context.augmentation.input_shape)
        self.rssm = Rssm(
            action, vision.embedding, sizes.belief, sizes.latent, hidden, activation, sizes.min_std
        )
        state = self.rssm.state_size
        # It gives the reward of the action that led to a state and, with `ends`, the logit of termination.
        self.reward_head = Mlp(state, hidden, hidden, 1 + self.ends, activation=activation)
        self.decoder = build_decoder(settings, spec, state)
        self.added_losses = AddedLosses(settings.losses, Sizes(vision.embedding, state, action))

    def losses(self, batch: Batch, noise: Noise, progress: Tensor) -> dict[str, Tensor]:
        """The variational bound (equation 3) under "loss", and its terms."""
        weights = self.settings.loss
        inputs = self.preprocess(batch.observations, noise.observations)
        targets = inputs if batch.targets is None else self.preprocess(batch.targets, noise.targets)
        embeddings = self.encoder(inputs).unflatten(0, batch.rewards.shape)
        start, is_first = self.rssm.initial_state(embeddings.shape[1]), batch.is_first if self.ends else None
        states, posterior = self.rssm.observe(
            start, from_rest(batch.actions), embeddings, noise.latents, is_first
        )

        reconstruction = self.decoder.error(states.flatten(0, 1), targets) / batch.rewards.numel()
        rewards = symlog(batch.rewards[1:]) if weights.symlog_rewards else batch.rewards[1:]
        predicted, is_step = self.reward_head(states[1:]), ~batch.is_first[1:]
        reward = ((predicted[..., 0] - rewards).square() * is_step).mean()
        # With a small share the encoder chases a target that it moves itself. That learns fastest, but
        # once the learning rate is low it can run away, so the final updates take a larger one.
        is_final = progress >= self.settings.early_updates / self.settings.updates
        share = torch.where(is_final, weights.final_kl_share, weights.posterior_kl_share)
        kl = balanced_kl(posterior, self.rssm.prior(states), share).clamp(min=weights.free_nats).mean()

        of_vectors = self.spec.sight == "vectors"
        weight = weights.vector_weight if of_vectors else weights.pixel_weight
        weight /= targets[0].numel() if weights.average_pixels else 1
        terms = {
            "loss": weight * reconstruction + weights.reward_weight * reward + weights.kl_weight * kl,
            "loss/vectors" if of_vectors else "loss/pixels": reconstruction,
            "loss/reward": reward,
            "loss/kl": kl,
        }
        if self.ends:
            ended = batch.is_terminal[1:].float()
            errors = functional.binary_cross_entropy_with_logits(predicted[..., 1], ended, reduction="none")
            terms["loss/end"] = (errors * is_step).mean()
            terms["loss"] = terms["loss"] + weights.end_weight * terms["loss/end"]
        return self.added_losses(terms, batch, embeddings, states, progress)

    def sample_noise(self, batch: Batch) -> Noise:
        return Noise(
            self.preprocess.sample_noise(batch.observations),
            None if batch.targets is None else self.preprocess.sample_noise(batch.targets),
            self._latent_noise(batch.actions),
        )

    def embed(self, observations: Tensor) -> Tensor:
        return self.encoder(self.preprocess(observations)).unflatten(0, observations.shape[:2])

    def observe(
        self, state: Tensor, actions: Tensor, embeddings: Tensor, is_first: Tensor | None = None
    ) -> Tensor:
        """From `state` [rows, state], the states after each action and the observation that it led to."""
        return self.rssm.observe(state, actions, embeddings, self._acting_noise(actions), is_first)[0]

    def imagine(self, state: Tensor, actions: Tensor, alike: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """The state after all `actions`, their expected rewards, and the chance that the episode continues.

        Each run of `alike` rows is sampled with the same noise.
        """
        if not len(actions):
            return state, state.new_zeros(0, len(state)), state.new_ones(len(state))
        noise = self._acting_noise(actions[:, ::alike])
        noise = noise if noise is None or alike == 1 else noise.repeat_interleave(alike, 1)
        state, predicted = self.rollout(state, actions, noise)
        rewards = self.rewards(predicted)
        if not self.ends:
            return state, rewards, torch.ones_like(rewards[0])
        continues = (-predicted[..., 1]).sigmoid().cumprod(0)
        return state, torch.cat([rewards[:1], rewards[1:] * continues[:-1]]), continues[-1]

    def rollout(self, start: Tensor, actions: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The last state, and the reward head's output at each step."""
        predicted = []
        for state in self.rssm.imagine(start, lambda _, time: actions[time], len(actions), noise):
            predicted.append(self.reward_head(state))
        return state, torch.stack(predicted)

    def rewards(self, predicted: Tensor) -> Tensor:
        """From the reward head's output."""
        return symexp(predicted[..., 0]) if self.settings.loss.symlog_rewards else predicted[..., 0]

    def decode(self, states: Tensor) -> Tensor:
        """The observations that `states` [rows, state] stand for."""
        return self.preprocess.invert(self.decoder(states))

    def _latent_noise(self, actions: Tensor) -> Tensor:
        return torch.randn(*actions.shape[:2], self.settings.rssm.latent, device=actions.device)

    def _acting_noise(self, actions: Tensor) -> Tensor | None:
        return self._latent_noise(actions) if self.settings.sample_beliefs else None


def from_rest(actions: Tensor) -> Tensor:
    """A chunk begins as an episode does, so no action leads to its first observation."""
    return torch.cat([torch.zeros_like(actions[:1]), actions[1:]])
