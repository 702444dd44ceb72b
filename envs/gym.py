"""Any registered Gymnasium environment, one copy in each row."""

import logging
from collections import deque
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from worldsweep.envs import gym_making, gym_spaces
from worldsweep.envs.base import Environment, EnvSpec, Outcome, Unsuited
from worldsweep.envs.gym_settings import GymSettings as GymSettings
from worldsweep.envs.gym_simulators import Copy, Progress, Simulators
from worldsweep.envs.gym_vector import RemoteSimulators

log = logging.getLogger(__name__)

SEED_TRIALS = 6
STREAMS = 4  # kinds of stream, whose seeds must never meet


class Gym(Environment):
    """Its dynamics are its own secret, so `state` holds only the rows' numbers.

    A simulator cannot be saved, but its episode can be played again from the seed and the actions.
    """

    Settings: ClassVar[type[BaseModel]] = GymSettings
    settings: GymSettings

    def __init__(
        self, settings: GymSettings, rows: int, stream: tuple[int, int], device: torch.device
    ) -> None:
        super().__init__(settings, rows, stream, torch.device("cpu"))
        self.state = torch.arange(rows)
        remote = min(settings.processes, rows) > 1
        self.local = local = Simulators(settings, 1 if remote else rows)
        self.sight = gym_spaces.stacked(local.sight, settings.frame_stack)
        self.simulators = RemoteSimulators(settings, rows) if remote else local
        self.copies, self.draws = local.copies, local.draws
        self.spec = EnvSpec(
            self.sight.shape,
            local.actions,
            local.horizon,
            translatable=len(self.sight.shape) == 3 and not self.sight.cells,
            cells=self.sight.cells,
            beside=self.sight.beside,
            action_repeat=settings.action_repeat,
        )
        self.seconds_per_step = 1 / (local.copies[0].env.metadata.get("render_fps") or 30)
        self.seeds, self.progress = [0] * rows, [Progress()] * rows
        self.actions: list[list[Any]] = [[] for _ in range(rows)]  # one for each step of the episode
        self.stacks = [deque[NDArray[Any]](maxlen=settings.frame_stack) for _ in range(rows)]
        self.unseen = set(range(rows))  # frames are drawn only when the agent looks

    @property
    def name(self) -> str:
        return self.settings.id

    def modules(self) -> list[str]:
        wrappers = [gym_making.wrapper_of(each)[0].__module__ for each in self.settings.wrappers]
        return [self.settings.id.rpartition(":")[0], *wrappers, *gym_making.modules_of(self.copies[0].env)]

    def draw_start(self, random: np.random.Generator) -> Tensor:
        """The episode's seed. Many simulators take 31 bits, in which two streams would meet by chance."""
        if self.settings.seed_bits == 63:
            return torch.tensor(random.integers(2**63))
        return torch.tensor(random.integers(2**31 // STREAMS) * STREAMS + self.stream[0] % STREAMS)

    def check_seeding(self) -> None:
        def starts(simulators: Simulators, row: int, seeds: list[int]) -> list[bytes]:
            found = []
            for seed in seeds:
                simulators.start(row, seed)
                found.append(simulators.look(row).tobytes())
            return found

        seeds = self.draw_starts(range(SEED_TRIALS)).tolist()
        if len(set(starts(self.local, 0, seeds[:1] * SEED_TRIALS))) == 1:
            return
        fresh = Simulators(self.settings, 3)  # of which only the first has been reset
        if starts(fresh, 1, seeds) == starts(fresh, 2, [seed + 1 for seed in seeds]):
            raise Unsuited(
                "every new copy of it plays the same episodes whatever seed reset is given, so all "
                "test episodes would be alike. Call super().reset(seed=seed), and draw from self.np_random"
            )
        log.warning(
            "%s does not start an episode from its seed alone, so runs are scored on different episodes, and "
            "one that is resumed has other numbers than one that never stopped.",
            self.name,
        )

    def reset(self, which: Tensor | None = None) -> None:
        rows = self.state if which is None else self.state[which]
        numbers = range(self.episodes_started, self.episodes_started + len(rows))
        self.episodes_started, self.age = numbers.stop, self.age.index_fill(0, rows, 0)
        self.start(dict(zip(rows.tolist(), self.draw_starts(numbers).tolist(), strict=True)))

    def start(self, seeds: dict[int, int]) -> None:
        """Begin an episode from each of these seeds, by row."""
        self.simulators.each("start", {row: (seed,) for row, seed in seeds.items()})
        for row, seed in seeds.items():
            self.seeds[row], self.actions[row], self.progress[row] = seed, [], Progress()
            self.stacks[row].clear()
        self.unseen.update(seeds)

    def step(self, action: Tensor, repeat: int = 1, active: Tensor | None = None) -> Outcome:
        if self.settings.frame_stack > 1:
            self._look()
        actions, moving = action.tolist(), [True] * self.rows if active is None else active.tolist()
        calls = {
            row: (actions[row], repeat)
            for row, progress in enumerate(self.progress)
            if moving[row] and not progress.ended
        }
        rewards, steps = np.zeros(self.rows), np.zeros(self.rows, np.int64)
        for row, (reward, progress) in zip(calls, self.simulators.each("step", calls), strict=True):
            taken = progress.age - self.progress[row].age
            rewards[row], steps[row], self.progress[row] = reward, taken, progress
            if self.resumable:
                self.actions[row] += [actions[row]] * taken
        self.unseen.update(calls)
        ages, _, terminated, truncated, _ = zip(*self.progress, strict=True)
        self.age = torch.from_numpy(np.array(ages))
        return Outcome(*map(torch.from_numpy, (rewards, np.array(terminated), np.array(truncated), steps)))

    def _look(self) -> None:
        rows = sorted(self.unseen)
        for row, seen in zip(rows, self.simulators.each("look", dict.fromkeys(rows, ())), strict=True):
            self._push(row, seen)
        self.unseen.clear()

    def _push(self, row: int, seen: NDArray[Any]) -> None:
        """An episode's first observation fills its stack."""
        self.stacks[row].extend([seen] * (1 if self.stacks[row] else self.settings.frame_stack))

    def observe(self) -> Tensor:
        self._look()
        return torch.from_numpy(np.array([self.sight.convert(stack) for stack in self.stacks], order="C"))

    def from_gymnasium(self, observation: Any, env: Any) -> Tensor:
        """It joins the stack of the first row, which `reset` empties."""
        if env is None and (self.settings.pixels or self.local.has_cells):
            raise Unsuited(
                "this agent looks at the environment itself, so give that to reset, as in reset(env)"
            )
        if self.settings.pixels and not self.local.is_minigrid and env.render_mode != "rgb_array":
            raise Unsuited("this agent sees frames, so make the environment with render_mode='rgb_array'")
        self._push(0, self.local.seen_in(Copy(env, observation)))
        return torch.tensor(self.sight.convert(self.stacks[0]))

    def to_gymnasium(self, action: Tensor) -> Any:
        return self.local.act(np.asarray(action.tolist()))

    def succeeded(self) -> Tensor | None:
        reached = [each.terminated and each.reward > 0 for each in self.progress]
        return torch.tensor(reached) if self.local.is_minigrid else None

    def cut_short(self) -> Tensor | None:
        return None if self.local.limit else torch.tensor([each.cut for each in self.progress])

    def picture(self, state: Tensor) -> Tensor | None:
        if not self.draws:
            return None
        try:
            pictures = self.simulators.each("picture", dict.fromkeys(state.tolist(), ()))
        except Exception as error:  # which must not cost a trained run its scores
            log.warning("There will be no video, because %s cannot be drawn: %s", self.name, error)
            self.draws = False
            return None
        return torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2)

    def state_dict(self) -> dict[str, Any]:
        episodes = [[seed, [*actions]] for seed, actions in zip(self.seeds, self.actions, strict=True)]
        return super().state_dict() | {"episodes": episodes, "seen": self.observe()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.progress = self.simulators.each("replay", dict(enumerate(map(tuple, saved["episodes"]))))
        for row, (seed, actions) in enumerate(saved["episodes"]):
            self.seeds[row], self.actions[row] = seed, [*actions]
            earlier = gym_spaces.unstacked(
                self.local.sight, saved["seen"][row].numpy(), self.settings.frame_stack
            )
            self.stacks[row].clear()
            self.stacks[row].extend(earlier[:-1])
        self.unseen = set(range(self.rows))
        if not self.observe().equal(saved["seen"]):
            log.warning(
                "%s does not repeat an episode from its seed and actions, so this run's numbers are not "
                "those of one that never stopped",
                self.name,
            )
