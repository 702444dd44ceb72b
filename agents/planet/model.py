"""PlaNet's world model and its loss."""

import math
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.base import Context
from worldsweep.agents.planet.observations import MixedDecoder, MixedEncoder, PlanesDecoder, planes_encoder
from worldsweep.agents.planet.replay import FIRST, TERMINAL
from worldsweep.agents.planet.rssm import ACTIVATIONS, Gaussian, Rssm
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.agents.planet.vectors import Standard, VectorDecoder, dense
from worldsweep.agents.planet.vision import (
    Decoder,
    build_decoder,
    build_encoder,
    dither,
    in_patches,
    to_frames,
    to_pixels,
)

CACHED_PIXELS, CACHED_STATES = 1_000_000, 120_000  # numbers in a piece of a batch on a CPU


class Lesson(NamedTuple):
    """[time, batch, ...], with all the noise that the loss needs, so that it can be taken in pieces."""

    actions: Tensor
    rewards: Tensor
    noise: Tensor
    frames: list[tuple[Tensor, Tensor | None]]  # with their dither: the inputs, and any other targets
    marks: Tensor | None = None  # where chunks span episodes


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


def from_blank(actions: Tensor, marks: Tensor | None) -> Tensor:
    """A chunk begins as an episode does: a blank state takes in a frame, after no action and no reward."""
    actions = torch.cat([torch.zeros_like(actions[:1]), actions[1:]])
    return actions if marks is None else actions * (marks != FIRST)[..., None]


class WorldModel(nn.Module):
    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__()
        self.settings, self.compute, self.augmentation = settings, context.compute, context.augmentation
        vision, spec, activation = settings.vision, context.spec, ACTIVATIONS[settings.rssm.activation]
        self.spec, self.ends = spec, settings.ends and spec.terminates
        numbers = spec.beside[1] if spec.beside else spec.observation_shape[0] * (spec.sight == "vectors")
        self.standard = Standard(numbers) if numbers else None
        self.encoder = self._build_encoder(activation)
        self.rssm = Rssm(settings.rssm, spec.actions.size, vision.embedding, self.ends)
        self.rssm.cell.fused = self.compute.fast_cpu
        self.decoder = self._build_decoder(activation)
        # On a CPU, narrow layers are several times slower in bfloat16.
        narrow = self.compute.device.type == "cpu" and settings.rssm.belief < 128
        self.imagination = replace(self.compute, bfloat16=False) if narrow else self.compute
        self.imagine = self.compute.recorded_model(self._imagine)
        self.frames_at_once = max(1, CACHED_PIXELS // math.prod(spec.observation_shape))
        if self.compute.shortcuts and vision.kind == "convolutions":
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _build_encoder(self, activation: type[nn.Module]) -> nn.Module:
        spec, vision, width = self.spec, self.settings.vision, self.settings.vision.embedding
        if spec.beside:
            shape, size = spec.beside
            frames = build_encoder(vision, shape, activation, fast=self.compute.shortcuts)
            return MixedEncoder(frames, dense(size, width, width, activation), shape)
        if spec.sight == "vectors":
            return dense(spec.observation_shape[0], width, width, activation)
        if spec.sight == "grids":
            return planes_encoder(spec.observation_shape, width, activation)
        return build_encoder(vision, self.augmentation.input_shape, activation, fast=self.compute.shortcuts)

    def _build_decoder(self, activation: type[nn.Module]) -> Decoder:
        spec, vision, weights, state = (
            self.spec,
            self.settings.vision,
            self.settings.loss,
            self.rssm.state_size,
        )
        if spec.beside:
            shape, size = spec.beside
            emphasis = weights.vector_weight / (weights.pixel_weight or 1)
            emphasis *= math.prod(shape) / size if weights.average_pixels else 1
            frames = build_decoder(vision, state, shape, activation, fast=False)
            return MixedDecoder(
                frames, VectorDecoder(state, vision.embedding, size, activation), shape, emphasis
            )
        if spec.sight == "vectors":
            return VectorDecoder(state, vision.embedding, spec.observation_shape[0], activation)
        if spec.sight == "grids":
            return PlanesDecoder(state, vision.embedding, spec.observation_shape, activation)
        return build_decoder(vision, state, spec.observation_shape, activation, fast=self.compute.shortcuts)

    def blank_state(self, rows: int) -> Tensor:
        return torch.zeros(rows, self.rssm.state_size, device=self.compute.device)

    def lesson(
        self,
        inputs: Tensor,
        actions: Tensor,
        rewards: Tensor,
        targets: Tensor | None = None,
        marks: Tensor | None = None,
    ) -> Lesson:
        """Of chunks. The decoder is to draw `targets`, if they are other frames than the `inputs`."""
        shown = [
            (
                frames,
                dither(frames, self.settings.vision) if self.spec.sight in ("frames", "stacks") else None,
            )
            for frames in (inputs, targets)
            if frames is not None
        ]
        return Lesson(from_blank(actions, marks), rewards, self._noise(actions), shown, marks)

    def losses(self, lesson: Lesson, final: bool = False) -> dict[str, Tensor]:
        """The variational bound (Hafner et al. 2019, equation 3) under "loss", and its terms."""
        weights, (actions, rewards, noise, shown, marks) = self.settings.loss, lesson
        pixels = [self._pixels(*frames) for frames in shown]
        embeddings, wanted = self._encode(pixels[0]).unflatten(0, rewards.shape), pixels[-1]
        blank, first = self.blank_state(rewards.shape[1]), None if marks is None else marks == FIRST
        states, posterior = self.rssm.filter(blank, actions, embeddings, noise, first)

        with self.compute.autocast():
            pixel_loss = self.decoder.squared_error(states.flatten(0, 1), wanted) / rewards.numel()
        rewards = symlog(rewards[1:]) if weights.symlog_rewards else rewards[1:]
        outcome, counted = self.rssm.outcome(states[1:]), 1 if first is None else ~first[1:]
        reward_loss = ((outcome[..., 0] - rewards).square() * counted).mean()
        # With a small share the encoder chases a target that it moves itself. That learns fastest, but
        # once the learning rate is low it can run away, so the final updates take a larger one.
        share = weights.final_kl_share if final else weights.posterior_kl_share
        kl = kl_loss(posterior, self.rssm.prior(states), share, weights.free_nats)
        of_vectors = self.spec.sight == "vectors"
        pixel_weight = weights.vector_weight if of_vectors else weights.pixel_weight
        pixel_weight /= wanted[0][0].numel() if weights.average_pixels else 1
        loss = pixel_weight * pixel_loss + weights.reward_weight * reward_loss + weights.kl_weight * kl
        seen = "loss/vectors" if of_vectors else "loss/pixels"
        terms = {"loss": loss, seen: pixel_loss, "loss/reward": reward_loss, "loss/kl": kl}
        if marks is None:
            return terms
        ended = (marks[1:] == TERMINAL).float()
        errors = functional.binary_cross_entropy_with_logits(outcome[..., 1], ended, reduction="none")
        end_loss = (errors * counted).mean()
        return terms | {"loss": loss + weights.end_weight * end_loss, "loss/end": end_loss}

    def embed(self, inputs: Tensor) -> Tensor:
        """Of [time, rows, *input_shape]."""
        return self._encode(self._pixels(inputs)).unflatten(0, inputs.shape[:2])

    def filter(
        self, state: Tensor, actions: Tensor, embeddings: Tensor, first: Tensor | None = None
    ) -> Tensor:
        return self.rssm.filter(state, actions, embeddings, self._acting_noise(actions), first)[0]

    def observe(self, state: Tensor, actions: Tensor, inputs: Tensor, first: Tensor | None = None) -> Tensor:
        """The states [time, rows, state] after each action and the frame that it led to."""
        return self.filter(state, actions, self.embed(inputs), first)

    def _imagine(self, state: Tensor, actions: Tensor, alike: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """The state after all `actions` [time, rows, action], their expected rewards [time, rows], and the
        chance that the episode is still going [rows].

        Each run of `alike` rows is sampled with the same noise.
        """
        if not len(actions):
            return state, state.new_zeros(0, len(state)), state.new_ones(len(state))
        noise = self._acting_noise(actions[:, ::alike])
        noise = noise if noise is None or alike == 1 else noise.repeat_interleave(alike, 1)
        count = math.ceil(state.numel() / CACHED_STATES)
        pieces = self.compute.in_pieces(self._roll_out, count, state[None], actions, noise, dim=1)
        states, outcomes = zip(*pieces, strict=True)
        outcome = torch.cat(outcomes, 1)
        rewards = self._unsqueezed(outcome[..., 0])
        if not self.ends:
            return torch.cat(states), rewards, torch.ones_like(rewards[0])
        going = (-outcome[..., 1]).sigmoid().cumprod(0)
        return torch.cat(states), torch.cat([rewards[:1], rewards[1:] * going[:-1]]), going[-1]

    def _roll_out(self, start: Tensor, actions: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        with self.imagination.autocast():
            if self.imagination.bfloat16:
                start, actions = start.bfloat16(), actions.bfloat16()
            outcomes = []
            for state in self.rssm.rollout(start[0], actions, noise):
                outcomes.append(self.rssm.outcome(state))
        return state.float(), torch.stack(outcomes).float()

    def expected_rewards(self, frames: Tensor, actions: Tensor) -> Tensor:
        """Of each of `actions` [time, rows, action], from the mean belief after the next of `frames`."""
        actions = torch.cat([torch.zeros_like(actions[:1]), actions])
        embeddings = self.embed(self.augmentation.for_acting(frames))
        states = self.rssm.filter(self.blank_state(frames.shape[1]), actions, embeddings, None)[0]
        return self._unsqueezed(self.rssm.outcome(states[1:])[..., 0])

    def draw(self, states: Tensor) -> Tensor:
        """The uint8 frames that `states` [rows, state] stand for."""
        return to_frames(self.decoder(states), self.settings.vision)

    def _unsqueezed(self, rewards: Tensor) -> Tensor:
        return symexp(rewards) if self.settings.loss.symlog_rewards else rewards

    def _noise(self, actions: Tensor) -> Tensor:
        return torch.randn(*actions.shape[:2], self.settings.rssm.latent, device=actions.device)

    def _acting_noise(self, actions: Tensor) -> Tensor | None:
        return self._noise(actions) if self.settings.sample_beliefs else None

    def _pixels(self, frames: Tensor, noise: Tensor | None = None) -> list[Tensor]:
        """In pieces of [frames, ...], whose activations stay in a CPU's cache."""
        vision, frames, pieces = self.settings.vision, frames.flatten(0, 1), []
        if self.standard and self.spec.beside:
            frames, vectors = self.spec.split(frames)
            return [torch.cat([to_pixels(frames, vision).flatten(1), self.standard(vectors)], 1)]
        if self.standard:
            return [self.standard(frames)]
        if self.spec.cells:
            return [frames.permute(0, 3, 1, 2).float()]
        size = self.frames_at_once if self.compute.fast_cpu else len(frames)
        dithers = repeat(None) if noise is None else noise.flatten(0, 1).split(size)
        for piece, own in zip(frames.split(size), dithers, strict=False):
            pixels = to_pixels(
                in_patches(piece, vision) if self.compute.shortcuts and own is None else piece, vision, own
            )
            if self.compute.shortcuts and vision.kind == "convolutions":
                pixels = pixels.contiguous(memory_format=torch.channels_last)
            pieces.append(pixels)
        return pieces

    def _encode(self, pixels: list[Tensor]) -> Tensor:
        with self.compute.autocast():
            return torch.cat([self.encoder(piece) for piece in pixels]).float()
