"""TD-MPC2's settings and their ranges. `conf/agent/tdmpc2.yaml` explains each one."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from worldsweep.agents.common.hooks import AddedLoss, Swappable
from worldsweep.agents.common.ranges import Positive, Weight, Width

Share = Annotated[float, Field(gt=0, le=1)]


class NetworkSettings(BaseModel, frozen=True):
    encoder_width: Width
    encoder_layers: int = Field(ge=2, le=16)
    width: Width
    latent: Width
    q_heads: int = Field(ge=2, le=64)
    simplex: Width
    bins: int = Field(ge=2, le=1001)
    bound: Positive
    activation: Literal["mish", "silu"]
    dropout: float = Field(ge=0, lt=1)

    @model_validator(mode="after")
    def _whole_simplices(self) -> Self:
        if self.latent % self.simplex:
            raise ValueError(f"latent ({self.latent}) must be a multiple of simplex ({self.simplex})")
        return self


class VisionSettings(BaseModel, frozen=True):
    stack: int = Field(ge=1, le=16)
    layers: list[Annotated[list[Width], Field(min_length=3, max_length=3)]] = Field(
        min_length=1, max_length=16
    )
    augment_acting: bool


class LossSettings(BaseModel, frozen=True):
    consistency: Weight
    reward: Weight
    value: Weight
    termination: Weight
    entropy: Weight
    decay: Share


class Tdmpc2Settings(BaseModel, frozen=True):
    action_repeat: int = Field(ge=1, le=1000)
    explorers: int = Field(ge=1, le=1024)
    seed_steps: int | None = Field(ge=1)
    seed_updates: int | None = Field(ge=1)
    updates_per_decision: Positive
    action_noise: Weight
    stretch: int | None = Field(ge=1)
    capacity: int = Field(ge=1)
    batch_size: int = Field(ge=2, le=8192)
    horizon: int = Field(ge=1, le=100)
    policy_latents: int = Field(ge=1)
    discount: float | None = Field(gt=0, lt=1)
    target_rate: Share
    optimiser: Literal["adam", "soap"]
    learning_rate: Positive
    encoder_rate: Share
    schedule: Literal["constant", "trapezoid"]
    beta2: float = Field(ge=0, lt=1)
    weight_decay: Weight
    gradient_norm: Positive
    ends: bool
    networks: NetworkSettings
    vision: VisionSettings
    loss: LossSettings
    encoder: Swappable = Swappable()
    losses: dict[str, AddedLoss] = {}
