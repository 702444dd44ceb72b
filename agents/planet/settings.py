"""PlaNet's settings and their ranges. `conf/agent/planet.yaml` explains each one."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from worldsweep.agents.common.hooks import AddedLoss, Swappable
from worldsweep.agents.common.ranges import Positive, Weight, Width
from worldsweep.envs.base import EnvSpec

Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]


class VisionSettings(BaseModel, frozen=True):
    kind: Literal["patches", "convolutions"]
    bits: int = Field(ge=1, le=8)
    zero_level: float = Field(ge=0, le=1)
    encoder_channels: Widths
    encoder_kernels: Widths
    decoder_channels: Widths
    decoder_kernels: Widths
    embedding: Width

    @model_validator(mode="after")
    def _layers_match(self) -> Self:
        if len(self.encoder_channels) != len(self.encoder_kernels):
            raise ValueError("encoder_channels and encoder_kernels must have the same length")
        if len(self.decoder_channels) != len(self.decoder_kernels):
            raise ValueError("decoder_channels and decoder_kernels must have the same length")
        if self.kind == "patches" and len(self.decoder_kernels) != 1:
            raise ValueError("kind=patches decodes with one layer: give one decoder kernel")
        return self


class RssmSettings(BaseModel, frozen=True):
    belief: Width
    latent: Width
    hidden: Width
    activation: Literal["relu", "silu"]
    min_std: Positive


class LossSettings(BaseModel, frozen=True):
    pixel_weight: Weight
    average_pixels: bool
    reward_weight: Weight
    symlog_rewards: bool
    kl_weight: Weight
    posterior_kl_share: Weight
    final_kl_share: Weight
    free_nats: Weight
    vector_weight: Weight = 300
    end_weight: Weight = 100


class ValueSettings(BaseModel, frozen=True):
    enabled: bool = False
    averaged: bool = False
    hidden: Width = 64
    discount: float = Field(default=0.97, gt=0, lt=1)
    target_rate: float = Field(default=0.2, gt=0, le=1)
    learning_rate: Positive = 0.01
    proposals: int = Field(default=5, ge=2, le=1000)
    imagined_steps: int = Field(default=12, ge=0, le=100)

    @model_validator(mode="after")
    def _something_to_average(self) -> Self:
        if self.averaged and not self.enabled:
            raise ValueError("averaged=true needs enabled=true")
        return self


class PlanetSettings(BaseModel, frozen=True):
    data: Literal["collect", "random"]
    round_steps: int = Field(ge=1)
    seed_episodes: int = Field(ge=1)
    action_noise: Weight
    action_repeat: int = Field(ge=1, le=1000)
    updates: int = Field(ge=1)
    final_share: float = Field(ge=0, lt=1)
    batch_size: int = Field(ge=1, le=8192)
    chunk_length: int = Field(ge=2)
    optimiser: Literal["adam", "soap"]
    learning_rate: Positive
    schedule: Literal["constant", "cosine"]
    beta2: float = Field(ge=0, lt=1)
    epsilon: Positive
    weight_decay: Weight
    gradient_norm: Positive
    sample_beliefs: bool
    start_at_rest: bool
    updates_per_step: Positive | None = None  # from which the config derives `updates`
    explorers: int = Field(default=1, ge=1, le=1024)
    seed_steps: int | None = Field(default=None, ge=1)
    capacity: int = Field(default=10**12, ge=1)
    ends: bool = False
    balance: float = Field(default=0, ge=0, le=1)
    epsilon_greedy: float = Field(default=0.2, ge=0, le=1)
    vision: VisionSettings
    rssm: RssmSettings
    loss: LossSettings
    value: ValueSettings = ValueSettings()
    world_model: Swappable = Swappable()
    encoder: Swappable = Swappable()
    decoder: Swappable = Swappable()
    losses: dict[str, AddedLoss] = {}

    @property
    def early_updates(self) -> int:
        """Those that are made before the last step."""
        return round(self.updates * (1 - self.final_share))

    @property
    def own_model(self) -> str | None:
        return self.world_model.target

    def learns_ends(self, spec: EnvSpec) -> bool:
        return self.ends and spec.terminates
