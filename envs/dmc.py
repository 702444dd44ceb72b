"""The DeepMind Control Suite, with the protocol of its published scores."""

from dataclasses import replace

import torch
from pydantic import Field

from worldsweep.envs.gym import Gym
from worldsweep.envs.gym_settings import GymSettings, SimulatorSettings

VIDEO_RESOLUTION = 192  # pixels, where the agent does not see the frames


class DmcSettings(SimulatorSettings, frozen=True):
    task: str = Field(min_length=1)
    camera: int | None = Field(default=None, ge=0)
    fast_rendering: bool = False


class Dmc(Gym):
    Settings = DmcSettings

    def __init__(
        self, settings: DmcSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        keywords = {
            "task": settings.task,
            "camera": settings.camera,
            "resolution": settings.resolution if settings.pixels else VIDEO_RESOLUTION,
            "fast_rendering": settings.fast_rendering or not settings.pixels,
        }
        shared = settings.model_dump(include=set(SimulatorSettings.model_fields))
        super().__init__(
            GymSettings(id="worldsweep/DeepMindControl-v0", kwargs=keywords, **shared), rows, stream, device
        )
        self.spec = replace(self.spec, terminates=bool(settings.wrappers))

    @property
    def name(self) -> str:
        return self.settings.kwargs["task"]

    def modules(self) -> list[str]:
        return [*super().modules(), "mujoco"]
