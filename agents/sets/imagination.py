"""An agent's networks as a planner's simulator."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from worldsweep.agents.base import Compute
from worldsweep.agents.fast.lanes import recording
from worldsweep.agents.sets import atoms
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.value import ValueNetwork

CPU_OBJECTS = 2304  # in one pass: more would fall out of the cache
GPU_OBJECTS = 1 << 16
PLAIN = Compute(torch.device("cpu"), fast=False)


@dataclass
class Imagination:
    """With discrete latents a state is a grid of codes, so errors cannot pile up. Else it is features."""

    discount: float
    actions: int
    encoder: Encoder  # the value network's
    value: ValueNetwork | None
    model_encoder: Encoder
    model: WorldModel | None
    snaps_reward: bool = False  # to its likeliest atom
    best_return: float = 1.0  # the highest atom
    compute: Compute = PLAIN
    recordings: dict[object, Callable[..., Any]] = field(default_factory=dict)
    kinds: Tensor | None = None  # which those recordings use

    @property
    def discrete(self) -> bool:
        """A model with an encoder of its own can talk to the value network only in codes."""
        return not self.model or self.model.settings.discrete or self.model_encoder is not self.encoder

    @property
    def has_cells(self) -> bool:
        return type(self.encoder) is Encoder

    @property
    def abilities(self) -> set[str]:
        able = {"values": self.value, "step": self.model, "identify": self.has_cells}
        return {name for name, part in able.items() if part}

    def start(self, codes: Tensor) -> Tensor:
        codes = self.encoder.cells.perceived(codes)
        return codes if self.discrete else self.encoder(codes)

    def codes(self, state: Tensor) -> Tensor:
        return state if self.discrete else self.encoder.snap(state)

    def identify(self, state: Tensor) -> Tensor | None:
        return self.encoder.cells.identify(self.codes(state)) if self.has_cells else None

    def values(self, state: Tensor) -> Tensor:
        if not self.value:
            return torch.zeros(len(state), self.actions, device=state.device)
        return self._in_batches(self._values, 1, state)[0]

    def step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        following, reward, ends = self._in_batches(self._step, actions.shape[1], state, actions)
        return following, reward, ends

    def _in_batches(self, function: Callable[..., Any], copies: int, *batch: Tensor) -> list[Tensor]:
        """Each of the function's results has `copies` rows for each of the batch's."""
        state, compute = batch[0], self.compute
        objects = math.prod(
            self.encoder.cells.objects(state.shape[1:]) if self.discrete else state.shape[1:3]
        )
        rows = max(1, (GPU_OBJECTS if state.is_cuda else CPU_OBJECTS) // (copies * objects))

        def in_pieces(*parts: Tensor) -> list[Any]:
            return compute.in_pieces(function, math.ceil(len(parts[0]) / rows), *parts)

        if self.kinds is not self.encoder.cells.kinds:  # a new kind of cell has been met
            self.kinds, self.recordings = self.encoder.cells.kinds, {}
        if (key := (function.__name__, rows)) not in self.recordings:
            self.recordings[key] = compute.recorded_model(in_pieces)
        play, results = self.recordings[key], []
        for parts in zip(*(column.split(rows * compute.threads) for column in batch), strict=True):
            count = len(parts[0])
            if compute.shortcuts and not recording.get():  # a few sizes serve all
                padded = (
                    torch.arange(min(_rounded_up(count), rows * compute.threads), device=state.device) % count
                )
                parts = tuple(part.index_select(0, padded) for part in parts)
            results.append(
                [torch.cat(column)[: count * copies] for column in zip(*play(*parts), strict=True)]
            )
        return list(map(torch.cat, zip(*results, strict=True)))

    def _values(self, state: Tensor) -> tuple[Tensor]:
        assert self.value
        return (atoms.mean(self.value(self.encoder(state) if self.discrete else state)),)

    def _step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.model
        encoder = self.model_encoder
        grid = encoder(state) if self.discrete else state
        prediction = self.model(grid, actions, snap=lambda features: encoder(encoder.snap(features)))
        following = encoder.snap(prediction.features) if self.discrete else prediction.features
        reward = (atoms.mode if self.snaps_reward else atoms.mean)(prediction.reward)
        return following, reward, prediction.termination.argmax(1).bool()

    def transitions(self, codes: Tensor, actions: Tensor) -> Transitions:
        """What the model expects of each of `actions` [rows, k]. Without cells, `after` is no prediction."""
        following, reward, ends = self.step(self.start(codes), actions)
        before = codes.repeat_interleave(actions.shape[1], 0)
        after = self.codes(following) if self.has_cells else before
        return Transitions(before, actions.flatten(), reward, ends, after)


def _rounded_up(count: int) -> int:
    """To 1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    unit = 1 << max(count.bit_length() - 2, 0)
    return math.ceil(count / unit) * unit
