"""PlaNet's world model and its loss."""

import torch
from torch import Tensor, nn

from worldsweep.agents.base import Context
from worldsweep.agents.planet.replay import Chunks
from worldsweep.agents.planet.rssm import ACTIVATIONS, Gaussian, Rssm
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.agents.planet.vision import build_decoder, build_encoder, to_frames, to_pixels
from worldsweep.envs.base import Actions


def symlog(values: Tensor) -> Tensor:
    """Squeezes large values, so that small ones are predicted more exactly (Hafner et al. 2023)."""
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    return values.sign() * values.abs().expm1()


def kl_loss(posterior: Gaussian, prior: Gaussian, share: float, free_nats: float) -> Tensor:
    """The KL of each step, summed over latents and floored at the free nats; then their mean.

    The prior gets the whole gradient, and the posterior its `share`.
    """
    damped = Gaussian(*(part.detach().lerp(part, share) for part in posterior))
    return damped.kl(prior).clamp(min=free_nats).mean()


class WorldModel(nn.Module):
    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__()
        self.settings, self.compute, self.augmentation = settings, context.compute, context.augmentation
        vision, spec, activation = settings.vision, context.spec, ACTIVATIONS[settings.rssm.activation]
        self.encoder = build_encoder(vision, self.augmentation.input_shape, activation)
        assert isinstance(spec.actions, Actions)
        self.rssm = Rssm(settings.rssm, spec.actions.size, vision.embedding)
        self.decoder = build_decoder(
            vision, self.rssm.state_size, spec.observation_shape, activation, fast=self.compute.fast
        )
        if self.compute.fast and vision.kind == "convolutions":
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blank_state(self, rows: int) -> Tensor:
        return torch.zeros(rows, self.rssm.state_size, device=self.compute.device)

    def losses(self, chunks: Chunks, *, final: bool = False) -> dict[str, Tensor]:
        """The variational bound (Hafner et al. 2019, equation 3) under "loss", and its terms."""
        vision, weights = self.settings.vision, self.settings.loss
        inputs, targets, actions = self.augmentation(chunks.frames, chunks.actions)
        pixels = to_pixels(inputs, vision, dequantise=True)
        wanted = pixels if targets is inputs else to_pixels(targets, vision, dequantise=True)

        # A chunk begins as an episode does: a blank state takes in a frame, after no action and no reward.
        actions = torch.cat([torch.zeros_like(actions[:1]), actions[1:]])
        blank = self.blank_state(actions.shape[1])
        states, posterior = self.rssm.filter(blank, actions, self._embed(pixels), sample=True)

        with self.compute.autocast():
            pixel_loss = self.decoder.squared_error(states.flatten(0, 1), wanted.flatten(0, 1))
        rewards = symlog(chunks.rewards[1:]) if weights.symlog_rewards else chunks.rewards[1:]
        reward_loss = (self.rssm.reward(states[1:]) - rewards).square().mean()
        # With a small share the encoder chases a target that it moves itself. That learns fastest, but
        # once the learning rate is low it can run away, so the final updates take a larger one.
        share = weights.final_kl_share if final else weights.posterior_kl_share
        kl = kl_loss(posterior, self.rssm.prior(states), share, weights.free_nats)
        pixel_weight = weights.pixel_weight / (wanted[0, 0].numel() if weights.average_pixels else 1)
        loss = pixel_weight * pixel_loss + weights.reward_weight * reward_loss + weights.kl_weight * kl
        return {"loss": loss, "loss/pixels": pixel_loss, "loss/reward": reward_loss, "loss/kl": kl}

    def observe(self, state: Tensor, actions: Tensor, frames: Tensor) -> Tensor:
        """The states [time, rows, state] after each action and the plain uint8 frame that it led to."""
        pixels = to_pixels(self.augmentation.for_acting(frames), self.settings.vision, dequantise=False)
        return self.rssm.filter(state, actions, self._embed(pixels), sample=self.settings.sample_beliefs)[0]

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """The planner's interface."""
        with self.compute.autocast():
            if self.compute.bfloat16:
                state, actions = state.bfloat16(), actions.bfloat16()
            states = self.rssm.rollout(state, actions, sample=self.settings.sample_beliefs)
            rewards = torch.stack([self.rssm.reward(state) for state in states]).float()
        return (symexp(rewards) if self.settings.loss.symlog_rewards else rewards).sum(0)

    def draw(self, states: Tensor) -> Tensor:
        """The uint8 frames that `states` [rows, state] stand for."""
        return to_frames(self.decoder(states), self.settings.vision)

    def _embed(self, pixels: Tensor) -> Tensor:
        with self.compute.autocast():
            return self.encoder(pixels.flatten(0, 1)).float().unflatten(0, pixels.shape[:2])
