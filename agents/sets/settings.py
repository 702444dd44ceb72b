"""The settings of the set agents. conf/agent/parts/ explains each."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

Count = Annotated[int, Field(ge=1, le=10**9)]
Width = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=0, le=64)]
Atoms = Annotated[int, Field(ge=2, le=1024)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class EncoderSettings(BaseModel, frozen=True):
    features: Width
    vector: Width | None
    ignore_noise: bool


class LayerSettings(BaseModel, frozen=True):
    heads: Depth
    norm: Literal["pre", "post"]
    depth: Annotated[int, Field(ge=1, le=64)]
    hidden: Width
    relative: bool
    distance_penalty: Amount
    tail: Literal["learned", "edges", "none"]
    pooling: Literal["mean", "max"]
    window: Depth | None = None


class OptimiserSettings(BaseModel, frozen=True):
    kind: Literal["adam", "soap"]
    learning_rate: Positive
    decay_share: Share
    epsilon: Positive
    weight_decay: Amount
    clip: Positive


class ValueSettings(BaseModel, frozen=True):
    local_layers: Depth
    local_width: Width
    attention_layers: Depth
    pooled_width: Width
    atoms: Atoms
    start: Annotated[float, Field(gt=0, lt=1)]
    batch_size: Width
    target_every: Count
    target_rate: Annotated[float, Field(gt=0, le=1)]
    priority_exponent: Share
    importance_exponent: Share
    priority_floor: Positive
    optimiser: OptimiserSettings


class BottleneckSettings(BaseModel, frozen=True):
    kind: Literal["none", "slots", "picked"]
    size: Width
    attention: Literal["top_k", "soft"]
    integration: Literal["linear", "mlp"]
    guided: bool
    focus: Amount = 0


class ModelSettings(BaseModel, frozen=True):
    bottleneck: BottleneckSettings
    encoder: Literal["shared", "own", "raw"]
    overview: bool
    discrete: bool
    residual: bool
    dynamics_weight: Amount
    outcome_layers: Depth
    reward_atoms: Atoms
    predict_action: bool
    batch_size: Width | None
    every: Count
    every_on_frames: Count = 1
    screening: bool = False
    snapped_outcome: bool = False
    first_share: Annotated[float, Field(ge=0, lt=1)]
    optimiser: OptimiserSettings

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bottleneck.kind == "picked" and not (self.residual and self.bottleneck.guided):
            raise ValueError("picked objects need residual=true and bottleneck.guided=true")
        if self.encoder == "raw" and self.discrete:
            raise ValueError("raw cells have no embeddings to snap to; set discrete=false")
        return self


class ExplorationSettings(BaseModel, frozen=True):
    explorers: Width
    policy: Literal["planner", "softmax", "curious"]
    temperature: Positive
    restlessness: Amount
    pull: Amount
    epsilon_final: Share
    epsilon_share: Share
    epsilon_evaluation: Share


class SetSettings(BaseModel, frozen=True):
    discount: Annotated[float, Field(gt=0, lt=1)]
    warm_up: Count
    update_every: Count
    capacity: Annotated[int, Field(ge=1, le=10**8)]
    imagined_starts: Literal["replay", "scouts"] | None
    exploration: ExplorationSettings
    encoder: EncoderSettings
    layer: LayerSettings
    value: ValueSettings | None = None
    model: ModelSettings | None = None
    returns: list[Annotated[float, Field(allow_inf_nan=False)]] = Field(
        default=[0, 1], min_length=2, max_length=2
    )
    frame_capacity: Count = 100_000

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        model, layer, encoder = self.model, self.layer, self.encoder
        width = (encoder.vector or encoder.features) + 8 * (layer.tail != "none")
        multiple = max(layer.heads, 1) * (2 if layer.relative else 1)
        faults = {
            f"with this layer.heads, 8 and the objects' width ({width}) must be multiples of {multiple}": (
                width % multiple
                or (model and (model.outcome_layers or model.predict_action) and 8 % multiple)
            ),
            "capacity is less than exploration.explorers": min(self.capacity, self.frame_capacity)
            < self.exploration.explorers,
            "returns must run from at most 0 up to at least 0": not self.returns[0] <= 0 <= self.returns[1]
            or not any(self.returns),
            "a model without a value network needs returns that start at 0": not self.value
            and self.returns[0],
            "an agent needs a value network or a model": not (self.value or model),
            "this needs a value network: exploration.policy=softmax, imagined_starts, model.first_share "
            "or model.batch_size=null": not self.value
            and (
                self.exploration.policy == "softmax"
                or self.imagined_starts
                or (model and (model.first_share or not model.batch_size))
            ),
            "exploration.policy=curious needs a model of cells": self.exploration.policy == "curious"
            and (not model or encoder.vector),
            "a bottleneck needs layer.heads": model and model.bottleneck.kind != "none" and not layer.heads,
            "one vector has no cells, so it takes no bottleneck, discrete latents, imagined_starts or "
            "encoder but the shared one": encoder.vector
            and model
            and (
                model.bottleneck.kind != "none"
                or model.discrete
                or self.imagined_starts
                or model.encoder != "shared"
            ),
            "raw cells need encoder.features of 3 or more": model
            and model.encoder == "raw"
            and encoder.features < 3,
        }
        if causes := [cause for cause, applies in faults.items() if applies]:
            raise ValueError("; ".join(causes))
        return self
