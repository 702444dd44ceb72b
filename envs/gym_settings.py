"""The settings of Gymnasium environments. `conf/env/gym.yaml` explains each one."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator


class SimulatorSettings(BaseModel, frozen=True):
    """Those that `env=gym` and `env=dmc` share."""

    pixels: bool = False
    with_state: bool = False
    resolution: int = Field(default=64, ge=16, le=256)
    frame_stack: int = Field(default=1, ge=1, le=64)
    action_repeat: int = Field(default=1, ge=1, le=1000)
    horizon: int | None = Field(default=None, ge=1, le=10**7)
    wrappers: list[Any] = []
    processes: int = Field(default=1, ge=1, le=256)

    @field_validator("wrappers")
    @classmethod
    def _named(cls, wrappers: list[Any]) -> list[Any]:
        for each in wrappers:
            if not isinstance(each.get("_target_") if isinstance(each, dict) else each, str):
                raise ValueError(
                    "each must be a class, such as gymnasium.wrappers.TimeAwareObservation, or a mapping "
                    f"with one as _target_ and its options beside it. One is {each}"
                )
        return wrappers

    @model_validator(mode="after")
    def _beside_frames(self) -> Self:
        if self.with_state and not self.pixels:
            raise ValueError("with_state=true puts the state beside the frames, so it needs pixels=true")
        return self


class GymSettings(SimulatorSettings, frozen=True):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = {}
    view: Literal["full", "partial"] = "full"
    mission: bool = True
    flatten: bool = False
    cut_at: int = Field(default=10_000, ge=1, le=10**7)
    own_limit: bool = True
    seed_bits: Literal[31, 63] = 31

    @model_validator(mode="after")
    def _drawn_as_asked(self) -> Self:
        if "render_mode" in self.kwargs and not (self.pixels and self.kwargs["render_mode"] == "rgb_array"):
            raise ValueError(
                "worldsweep sets kwargs.render_mode itself. To observe frames, use env.pixels=true"
            )
        return self
