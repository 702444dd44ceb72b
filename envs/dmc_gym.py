"""One task of dm_control as a Gymnasium environment."""

import copy
import logging
import os
import sys
from functools import cache, lru_cache
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from worldsweep.envs.base import Unsuited
from worldsweep.store.errors import unknown

PUBLISHED_DOMAINS = {"ball_in_cup": "cup", "point_mass": "pointmass"}
CAMERAS = {"quadruped": 2}  # the others' is 0
NO_EXTRA = 'dm_control is not installed. In worldsweep\'s folder, run: pip install ".[dmc]"'
NO_OPENGL = (
    "MuJoCo cannot use OpenGL ({cause}). On Debian or Ubuntu, run: sudo apt-get install libegl1 "
    "libegl-mesa0 libgl1-mesa-dri. Leave MUJOCO_GL unset, or export MUJOCO_GL=osmesa if you have OSMesa"
)


@cache
def _suite() -> Any:
    """dm_control chooses its OpenGL when it is imported, and would by itself look for a screen."""
    choosing = sys.platform == "linux" and "MUJOCO_GL" not in os.environ
    for backend in ("egl", "off") if choosing else (None,):
        if backend:
            os.environ["MUJOCO_GL"] = backend
        try:
            from dm_control import suite
        except Exception as error:  # PyOpenGL raises all kinds where a library is missing
            missing = isinstance(error, ModuleNotFoundError)
            failure = f"{NO_EXTRA} ({error})" if missing else NO_OPENGL.format(cause=error)
        else:
            return suite
    raise Unsuited(failure)


def tasks() -> dict[str, tuple[str, str]]:
    """Each one's domain and task in dm_control, by the name in published score files."""
    return {
        f"{PUBLISHED_DOMAINS.get(domain, domain)}-{task}".replace("_", "-").lower(): (domain, task)
        for domain, task in _suite().ALL_TASKS
        if domain != "lqr"  # whose actions have no bounds, and whose episodes have no length
    }


@lru_cache(maxsize=1)
def _unused(domain: str, task: str) -> Any:
    """Copying an environment takes an eighth of the time that loading one does."""
    absl = logging.getLogger("absl")
    level = absl.level
    absl.setLevel(logging.ERROR)  # MuJoCo warns of deprecated attributes in dm_control's own models
    try:
        return _suite().load(domain, task)
    finally:
        absl.setLevel(level)


class DeepMindControlEnv(gymnasium.Env[NDArray[np.float32], NDArray[np.float64]]):
    """`reset(seed=s)` begins the episode that `suite.load(..., task_kwargs={"random": s})` begins with.

    The observation is all of dm_control's in their order, as one vector.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    max_steps = 1000  # as in dm_control

    def __init__(
        self,
        task: str,
        render_mode: str | None = None,
        resolution: int = 64,
        camera: int | None = None,
        fast_rendering: bool = False,
    ) -> None:
        if task not in (known := tasks()):
            raise Unsuited(unknown("task", task, list(known)))
        self.simulator = copy.deepcopy(_unused(*known[task]))
        self.age = 0
        self.substeps = round(self.simulator.control_timestep() / self.simulator.physics.timestep())
        self.needs_opengl = task == "quadruped-escape"  # dm_control hands it each episode's terrain
        self.render_mode, self.resolution = render_mode, resolution
        self.camera = CAMERAS.get(known[task][0], 0) if camera is None else camera
        model = self.simulator.physics.model
        if self.camera >= model.ncam:
            raise Unsuited(f"{task} has no camera {camera}. Valid choices: 0 to {model.ncam - 1}")
        if fast_rendering:
            model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        self.metadata = self.metadata | {"render_fps": 1 / self.simulator.control_timestep()}
        actions = self.simulator.action_spec()
        size = sum(np.prod(each.shape, dtype=int) for each in self.simulator.observation_spec().values())
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (int(size),), np.float32)
        self.action_space = gymnasium.spaces.Box(actions.minimum, actions.maximum, actions.shape, np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.task.random.seed(self.np_random.integers(2**32) if seed is None else seed)
        if self.needs_opengl:
            self._open_opengl()
        self.age = 0
        return _vector(self.simulator.reset().observation), {}

    def step(
        self, action: NDArray[np.float64], observed: bool = True
    ) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """As dm_control's own step, for tasks that never terminate. An episode's last is always observed."""
        task, physics = self.simulator.task, self.simulator.physics
        task.before_step(action, physics)
        physics.step(self.substeps)
        task.after_step(physics)
        self.age += 1
        reward, truncated = float(task.get_reward(physics)), self.age >= self.max_steps
        observation = _vector(task.get_observation(physics)) if observed or truncated else None
        return observation, reward, False, truncated, {}

    def step_unobserved(self, action: NDArray[np.float64]) -> Any:
        """For all but the last step of a repeated action. Observing takes a fifth of the walker's step."""
        return self.step(action, observed=False)

    def render(self) -> Any:
        self._open_opengl()
        return self.simulator.physics.render(self.resolution, self.resolution, self.camera)

    def _open_opengl(self) -> None:
        try:
            self.simulator.physics.contexts  # noqa: B018
        except Exception as error:
            raise Unsuited(NO_OPENGL.format(cause=error)) from None

    def close(self) -> None:
        self.simulator.physics.free()


def _vector(observation: dict[str, Any]) -> NDArray[np.float32]:
    return np.concatenate([*observation.values()], axis=None, dtype=np.float32)
