"""What the training loop, agents and augmentations may assume of an environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor


class Unsuited(Exception):
    """What shows only in a run, and the user can put right. The run fails with this message alone."""


class Diverged(Exception):
    """One of the agent's numbers is no longer finite."""


class NoSettings(BaseModel, frozen=True):
    """The settings of a part that has none."""


@dataclass(frozen=True)
class Symmetry:
    """A map of observations and actions that turns any episode into another with the same rewards."""

    observation: Callable[[Tensor], Tensor]
    action: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Actions:
    """Continuous actions: `size` numbers, each between `low` and `high`."""

    size: int
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> float:
        return (self.high - self.low) / 2

    def sample(self, rows: int, device: torch.device) -> Tensor:
        return torch.empty(rows, self.size, device=device).uniform_(self.low, self.high)

    def clip(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.low, self.high)

    def to_vectors(self, actions: Tensor) -> Tensor:
        return actions

    def from_vectors(self, vectors: Tensor) -> Tensor:
        return vectors


@dataclass(frozen=True)
class Choices:
    """Discrete actions: whole numbers below `count`."""

    count: int

    def sample(self, rows: int, device: torch.device) -> Tensor:
        return torch.randint(self.count, (rows,), device=device)

    def with_noise(self, actions: Tensor, epsilon: float) -> Tensor:
        """Each is replaced by a random one with probability `epsilon`."""
        chance = torch.rand(len(actions), device=actions.device)
        return torch.randint_like(actions, self.count).where(chance < epsilon, actions)

    @property
    def size(self) -> int:
        """Of an action as a vector, which is one-hot."""
        return self.count

    def to_vectors(self, actions: Tensor) -> Tensor:
        return (actions[..., None] == torch.arange(self.count, device=actions.device)).float()

    def from_vectors(self, vectors: Tensor) -> Tensor:
        return vectors.argmax(-1)


@dataclass(frozen=True)
class EnvSpec:
    """All that a learning agent is told about its environment.

    An observation is a frame, uint8 [3, side, side]; a stack of frames, with more channels; a vector,
    float32 [size]; a grid, if it has `cells`; or the bytes of a frame and a vector, if it has `beside`.
    """

    observation_shape: tuple[int, ...]
    actions: Actions | Choices
    horizon: int  # steps after which an episode is truncated
    mirrors: tuple[Symmetry, ...] = ()
    translatable: bool = False  # whether moving the whole picture leaves its meaning alone
    cells: tuple[int, ...] = ()  # for a grid of symbols [width, height, channels]: each channel's values
    terminates: bool = True  # whether an episode can end before the horizon
    beside: tuple[tuple[int, ...], int] | None = None  # the frame's shape, and the vector's size
    action_repeat: int = 1  # of the task's protocol, for agents that have none of their own

    def check_frames(self) -> None:
        shape = self.observation_shape
        if self.sight in ("frames", "stacks") and shape != (shape[0], shape[-1], shape[-1]):
            raise ValueError(f"frames must be [3, side, side], and these are {[*shape]}")

    @property
    def sight(self) -> Literal["frames", "stacks", "vectors", "grids", "frames and vectors"]:
        if self.cells or self.beside:
            return "grids" if self.cells else "frames and vectors"
        if len(self.observation_shape) == 1:
            return "vectors"
        return "frames" if self.observation_shape[0] == 3 else "stacks"

    @property
    def dtype(self) -> torch.dtype:
        """Of an observation."""
        return torch.float32 if self.sight == "vectors" else torch.uint8

    def split(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The frames and the vectors of observations that have both."""
        assert self.beside
        shape, size = self.beside
        frames, vectors = observations.split([math.prod(shape), 4 * size], -1)
        return frames.unflatten(-1, shape), vectors.clone(memory_format=torch.contiguous_format).view(
            torch.float32
        )


class Task(NamedTuple):
    """Something to be scored on."""

    name: str
    changes: dict[str, Any]  # to the environment's settings
    shifted: bool = False  # out of the training distribution
    main: bool = True  # followed during training, and played in an agent's other ways of acting too


class Outcome(NamedTuple):
    """What an action led to. Every field is [rows]."""

    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    steps: Tensor  # environment steps spent, repeats counted


class Environment(ABC):
    """`rows` episodes side by side.

    Nothing resets by itself, so the observation after an episode's last step is that episode's.
    The start of the k-th episode depends on `stream` and k alone, whatever the rows or the device.
    An environment may keep its tensors on the CPU, and says so in `device`.
    """

    Settings: ClassVar[type[BaseModel]] = NoSettings
    spec: EnvSpec
    seconds_per_step = 0.05  # for playing an episode back
    resumable = True  # false in an evaluation, where `state_dict` is never called

    def __init__(self, settings: Any, rows: int, stream: tuple[int, int], device: torch.device) -> None:
        self.settings, self.rows, self.stream, self.device = settings, rows, stream, device
        self.episodes_started = 0
        self.age = torch.zeros(rows, dtype=torch.long, device=device)
        self.state = self.draw_starts(range(1)).repeat_interleave(rows, 0).to(device)

    @classmethod
    def tasks(cls, changes: Mapping[str, Any]) -> list[Task]:
        """What agents are scored on, given the `changes` of settings that hold for all evaluation."""
        return [Task("train", {})]

    def draw_start(self, random: np.random.Generator) -> Tensor:
        """One starting state, on the CPU. An environment defines either this or `draw_starts`."""
        raise NotImplementedError

    def draw_starts(self, numbers: range) -> Tensor:
        """The starting states of the stream's episodes with these numbers, on the CPU."""
        return torch.stack([self.draw_start(np.random.default_rng([*self.stream, k])) for k in numbers])

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The true dynamics, for any number of rows: the next state, the reward, and whether it ends.

        An environment defines either this or `step`.
        """
        raise NotImplementedError

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Environment, method)

    def modules(self) -> list[str]:
        """Code that shapes its episodes, and that its own module does not import."""
        return []

    @abstractmethod
    def observe(self) -> Tensor:
        """What an agent sees: [rows, *observation_shape]."""

    def picture(self, state: Tensor) -> Tensor | None:
        """States as people see them: uint8 [rows, 3, height, width]. None makes no video."""
        return None

    def simulate(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        """`transition` from one observation to the next. None if observations do not show the state."""
        return None

    def exact_values(self, state: Tensor) -> Tensor | None:
        """The optimal value of each discrete action: [rows, actions]. None if they are not known."""
        return None

    def succeeded(self) -> Tensor | None:
        """Which ended episodes reached their goal: [rows]. None if there is no goal, only a return."""
        return None

    def cut_short(self) -> Tensor | None:
        """Which ended episodes met a limit that is not the task's: [rows]. None if there is no such limit."""
        return None

    def check_seeding(self) -> None:
        """Before a sweep. Raise Unsuited if episodes would not start as their stream says."""
        return

    def from_gymnasium(self, observation: Any, env: Any) -> Tensor:
        """One observation of this environment's Gymnasium form, `env` if that is known, as agents see it."""
        seen = torch.tensor(
            np.ascontiguousarray(observation["image"] if isinstance(observation, dict) else observation)
        )
        shape, dtype = self.spec.observation_shape, self.spec.dtype
        if self.spec.sight in ("frames", "stacks") and seen.ndim == 3 and seen.shape != shape:
            seen = seen.permute(2, 0, 1)
        other_size = self.spec.cells and seen.shape[2:] == shape[2:]
        if (seen.shape != shape and not other_size) or (seen.is_floating_point() and dtype == torch.uint8):
            raise Unsuited(f"the agent sees {dtype} {[*shape]}, and was given {seen.dtype} {[*seen.shape]}")
        return seen.to(dtype)

    def to_gymnasium(self, action: Tensor) -> Any:
        return action.item() if isinstance(self.spec.actions, Choices) else action.numpy().copy()

    def checked_observe(self) -> Tensor:
        """What the runner calls: a copy, which later steps cannot change."""
        seen = self.observe().clone()
        if seen.is_floating_point() and not seen.isfinite().all():
            row, *place = (~seen.isfinite()).nonzero()[0].tolist()
            raise Unsuited(
                f"the environment's observation holds {seen[row, *place].item()} at {place}, "
                f"in step {self.age[row].item()} of an episode"
            )
        return seen

    def checked_step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        """What the runner calls. It tells the agent's faults from the environment's, and shares no memory."""
        action = action.to(self.device)
        if action.is_floating_point() and not action.isfinite().all():
            if not action[slice(None) if active is None else active].isfinite().all():
                raise Diverged("an action became nan")
            action = action.nan_to_num(0, 0, 0)
        outcome = Outcome(*map(torch.clone, self.step(action.clone(), repeat, active)))
        if not math.isfinite(total := outcome.reward.sum().item()):
            raise Unsuited(f"the environment gave a reward of {total}")
        return outcome

    def reset(self, which: Tensor | None = None) -> None:
        """Start the next episodes of the stream in the rows marked in `which`, or in all."""
        rows = torch.arange(self.rows, device=self.device) if which is None else which.nonzero()[:, 0]
        numbers = range(self.episodes_started, self.episodes_started + len(rows))
        self.episodes_started = numbers.stop
        # Not in place: whoever holds the old state keeps it.
        self.state = self.state.index_copy(0, rows, self.draw_starts(numbers).to(self.device))
        self.age = self.age.index_fill(0, rows, 0)

    def step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        """Take `action` up to `repeat` times. Rows that are not `active`, or that end, stand still."""
        terminated = torch.zeros(self.rows, dtype=torch.bool, device=self.device)
        moving = ~terminated if active is None else active
        total = torch.zeros(self.rows, dtype=torch.float64, device=self.device)
        age_before = self.age
        for _ in range(repeat):
            state, reward, ends = self.transition(self.state.clone(), action.clone())  # it may change both
            if max(getattr(each, "ndim", 0) for each in (reward, ends)) > 1:
                shapes = f"{[*np.shape(reward)]} and {[*np.shape(ends)]}"
                raise Unsuited(f"transition must give rewards and endings of shape [rows], and gave {shapes}")
            self.state = torch.where(moving.view(-1, *[1] * (state.ndim - 1)), state, self.state)
            self.age = self.age + moving
            total += torch.where(moving, reward, 0)
            terminated = terminated | (ends & moving)
            moving = moving & ~terminated & (self.age < self.spec.horizon)
        truncated = ~terminated & (self.age >= self.spec.horizon)
        return Outcome(total, terminated, truncated, self.age - age_before)

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state, "age": self.age, "episodes_started": self.episodes_started}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.state, self.age = saved["state"].to(self.device), saved["age"].to(self.device)
        self.episodes_started = saved["episodes_started"]
