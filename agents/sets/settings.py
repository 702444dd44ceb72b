"""The settings of the set agents. conf/agent/parts/ explains each."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator
from torch import Tensor

from worldsweep.agents.common.hooks import AddedLoss, Swappable
from worldsweep.agents.common.optimiser import Optimiser, constant, trapezoid
from worldsweep.agents.common.ranges import Positive

Count = Annotated[int, Field(ge=1, le=10**9)]
Width = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=0, le=64)]
Atoms = Annotated[int, Field(ge=2, le=1024)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class EncoderSettings(Swappable, frozen=True):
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

    def build(self, parameters: Iterable[Tensor]) -> Optimiser:
        return Optimiser(
            parameters,
            self.kind,
            self.learning_rate,
            partial(trapezoid, decay=self.decay_share) if self.decay_share else constant,
            beta2=0.99 if self.kind == "soap" else 0.999,
            epsilon=self.epsilon,
            weight_decay=self.weight_decay,
            clip_value=self.clip,
        )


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


class BottleneckSettings(Swappable, frozen=True):
    kind: Literal["none", "slots", "picked"]
    size: Width
    attention: Literal["top_k", "soft"]
    integration: Literal["linear", "mlp"]
    guided: bool
    focus: Amount = 0

    @property
    def in_use(self) -> bool:
        return self.kind != "none" or bool(self.target)


class ModelSettings(Swappable, frozen=True):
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
    losses: dict[str, AddedLoss] = {}

    @property
    def own_model(self) -> str | None:
        return self.model.target if self.model else None

    @property
    def needs_cells(self) -> bool:
        """Whether whole observations pass from the model to something else."""
        own_encoder = self.model and self.model.encoder != "shared"
        return bool(
            self.imagined_starts or own_encoder or not self.value or self.exploration.policy == "curious"
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        model, (low, high) = self.model, self.returns
        if min(self.capacity, self.frame_capacity) < self.exploration.explorers:
            raise ValueError("capacity is less than exploration.explorers")
        if not low <= 0 <= high or low == high:
            raise ValueError("returns must run from at most 0 up to at least 0")
        if self.losses and not model:
            raise ValueError("losses are added to the world model's, and this agent has none")
        if self.value:
            return self
        if not model:
            raise ValueError("an agent needs a value network or a model")
        if low:
            raise ValueError("a model without a value network needs returns that start at 0")
        if (
            self.exploration.policy == "softmax"
            or self.imagined_starts
            or model.first_share
            or not model.batch_size
        ):
            raise ValueError(
                "this needs a value network: exploration.policy=softmax, imagined_starts, model.first_share "
                "or model.batch_size=null"
            )
        return self
