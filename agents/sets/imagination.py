"""An agent's networks as a planner's simulator."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldsweep.agents.sets import atoms
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder, VectorEncoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.value import ValueNetwork

CPU_OBJECTS = 8192  # in one pass: more would fall out of the cache
GPU_OBJECTS = 1 << 19


@dataclass
class Imagination:
    """With discrete latents a state is a grid of codes, so errors cannot pile up. Else it is features."""

    discount: float
    actions: int
    encoder: Encoder  # the value network's
    value: ValueNetwork | None
    model_encoder: Encoder
    model: WorldModel | None
    best_return: float = 1.0  # the highest atom

    @property
    def discrete(self) -> bool:
        """A model with an encoder of its own can talk to the value network only in codes."""
        return not self.model or self.model.settings.discrete or self.model_encoder is not self.encoder

    @property
    def has_cells(self) -> bool:
        return not isinstance(self.encoder, VectorEncoder)

    @property
    def abilities(self) -> set[str]:
        able = {"values": self.value, "step": self.model, "identify": self.has_cells}
        return {name for name, part in able.items() if part}

    def start(self, codes: Tensor) -> Tensor:
        codes = self.encoder.cells.perceived(codes)
        return codes if self.discrete else self.encoder(codes)

    def codes(self, state: Tensor) -> Tensor:
        return state if self.discrete else self.encoder.snap(state)

    def identify(self, state: Tensor) -> Tensor:
        return self.encoder.cells.identify(self.codes(state))

    def values(self, state: Tensor) -> Tensor:
        if not self.value:
            return torch.zeros(len(state), self.actions, device=state.device)
        parts = state.split(_rows_at_once(state))
        return atoms.mean(
            torch.cat([self.value(self.encoder(part) if self.discrete else part) for part in parts])
        )

    def step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = max(1, _rows_at_once(state) // actions.shape[1])
        results = map(self._step, state.split(rows), actions.split(rows))
        following, reward, ends = map(torch.cat, zip(*results, strict=True))
        return following, reward, ends

    def _step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.model
        prediction = self.model(self.model_encoder(state) if self.discrete else state, actions)
        following = self.model_encoder.snap(prediction.features) if self.discrete else prediction.features
        reward = (atoms.mode if self.model.settings.discrete else atoms.mean)(prediction.reward)
        return following, reward, prediction.termination.argmax(1).bool()

    def transitions(self, codes: Tensor, actions: Tensor) -> Transitions:
        """What the model expects of each of `actions` [rows, k]. Without cells, `after` is no prediction."""
        following, reward, ends = self.step(self.start(codes), actions)
        before = codes.repeat_interleave(actions.shape[1], 0)
        after = self.codes(following) if self.has_cells else before
        return Transitions(before, actions.flatten(), reward, ends, after)


def _rows_at_once(state: Tensor) -> int:
    return max(1, (GPU_OBJECTS if state.is_cuda else CPU_OBJECTS) // (state.shape[1] * state.shape[2]))
