"""Episodes on the device, sampled as chunks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from worldsweep.agents.base import Piece
from worldsweep.envs.base import Actions, EnvSpec


class Chunks(NamedTuple):
    """[time, batch, ...]. Entry t is a frame, the action that led to it, and that action's reward."""

    frames: Tensor
    actions: Tensor
    rewards: Tensor


class Replay:
    """Each explorer's episode grows apart, and joins the store in stretches. No chunk spans two episodes.

    The stretches of an episode overlap by one frame less than a chunk, so each chunk lies in just one.
    """

    def __init__(
        self, spec: EnvSpec, explorers: int, chunk: int, stretch: int, capacity: int, device: torch.device
    ) -> None:
        """`stretch` is in decisions. `capacity` is the expected number of frames, and the store can grow."""
        assert isinstance(spec.actions, Actions)
        self.chunk, self.stretch, self.device = chunk, stretch, device
        self.store = Chunks(
            torch.empty(0, *spec.observation_shape, dtype=torch.uint8, device=device),
            torch.empty(0, spec.actions.size, device=device),
            torch.empty(0, device=device),
        )
        self.capacity, self.size = capacity, 0
        self.spans: list[slice] = []
        self.starts = torch.empty(0, dtype=torch.long, device=device)
        self.growing: list[list[list[Tensor]]] = [[] for _ in range(explorers)]
        self.decisions = [0] * explorers

    def add(self, frame: Tensor, action: Tensor, reward: Tensor, next_frame: Tensor, last: Tensor) -> None:
        """One decision of each explorer. `last` marks those that end an episode."""
        for row, (entries, ends) in enumerate(zip(self.growing, last.tolist(), strict=True)):
            if not entries:
                self.decisions[row] = 0
                entries.append([frame[row], torch.zeros_like(action[row]), torch.zeros_like(reward[row])])
            entries.append([next_frame[row], action[row], reward[row]])
            self.decisions[row] += 1
            if ends or (self.decisions[row] % self.stretch == 0 and len(entries) >= self.chunk):
                columns = map(torch.stack, zip(*entries, strict=True))
                self.add_stretch(dict(zip(Chunks._fields, columns, strict=True)))
                del entries[: None if ends else 1 - self.chunk]

    def add_stretch(self, stretch: Piece) -> None:
        span = slice(self.size, self.size + len(stretch["frames"]))
        if span.stop > len(self.store.frames):
            self.capacity = self.capacity if span.stop <= self.capacity else 2 * span.stop
            for column in self.store:
                column.resize_(self.capacity, *column.shape[1:])
        for name, column in self.store._asdict().items():
            column[span] = stretch[name]
        self.spans.append(span)
        self.size = span.stop
        starts = torch.arange(span.start, max(span.start, span.stop - self.chunk + 1), device=self.device)
        self.starts = torch.cat([self.starts, starts])

    def sample(self, batch: int) -> Chunks:
        """Chunks drawn uniformly from all that lie within one episode."""
        starts = self.starts[torch.randint(len(self.starts), (batch,), device=self.device)]
        index = (starts + torch.arange(self.chunk, device=self.device)[:, None]).flatten()
        return Chunks(*(column.index_select(0, index).unflatten(0, (-1, batch)) for column in self.store))

    def pieces(self) -> dict[str, Piece]:
        return {
            str(number): {name: column[span] for name, column in self.store._asdict().items()}
            for number, span in enumerate(self.spans)
        }

    def state_dict(self) -> dict[str, Any]:
        """What has not joined the store yet."""
        return {"growing": self.growing, "decisions": self.decisions}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.decisions = saved["decisions"]
        self.growing = [
            [[value.to(self.device) for value in entry] for entry in entries] for entries in saved["growing"]
        ]
