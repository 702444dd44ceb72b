"""An agent's networks as a planner's simulator."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from worldsweep.agents.common.distributions import TwoHot
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.encoders import Encoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.value import ValueNetwork

MOST_OBJECTS = 2304  # in one pass through a network, which bounds its memory


@dataclass(eq=False)
class LearnedSimulator:
    """With discrete latents a state is a grid of codes, so errors cannot pile up. Else it is features."""

    discount: float
    actions: int
    encoder: Encoder  # the value network's
    value: ValueNetwork | None
    model_encoder: Encoder
    model: WorldModel | None
    snaps_reward: bool = False  # to its likeliest atom
    best_return: float = 1.0  # the highest atom

    @property
    def discrete(self) -> bool:
        """A model with an encoder of its own can talk to the value network only in codes."""
        return not self.model or self.model.settings.discrete or self.model_encoder is not self.encoder

    @property
    def abilities(self) -> set[str]:
        able = {"values": self.value, "step": self.model, "identify": self.encoder.has_cells}
        return {name for name, part in able.items() if part}

    def start(self, codes: Tensor) -> Tensor:
        codes = self.encoder.cells.perceived(codes)
        return codes if self.discrete else self.encoder(codes)

    def codes(self, state: Tensor) -> Tensor:
        return state if self.discrete else self.encoder.snap(state)

    def identify(self, state: Tensor) -> Tensor | None:
        return self.encoder.cells.identify(self.codes(state)) if self.encoder.has_cells else None

    def values(self, state: Tensor) -> Tensor:
        if not self.value:
            return torch.zeros(len(state), self.actions, device=state.device)
        return self.in_batches(self._values, 1, state)[0]

    def step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        next_state, reward, terminated = self.in_batches(self._step, actions.shape[1], state, actions)
        return next_state, reward, terminated

    def transitions(self, codes: Tensor, actions: Tensor) -> Transitions:
        """What the model expects of each of `actions` [rows, k]. Without cells, `next_obs` is `obs`."""
        next_state, reward, terminated = self.step(self.start(codes), actions)
        obs = codes.repeat_interleave(actions.shape[1], 0)
        next_obs = self.codes(next_state) if self.encoder.has_cells else obs
        return Transitions(obs, actions.flatten(), reward, terminated, next_obs)

    def objects(self, state: Tensor) -> int:
        """How many each row of `state` has."""
        return math.prod(self.encoder.cells.objects(state.shape[1:]) if self.discrete else state.shape[1:3])

    def in_batches(
        self, function: Callable[..., tuple[Tensor, ...]], copies: int, *batch: Tensor
    ) -> list[Tensor]:
        """Each of the function's results has `copies` rows for each of the batch's."""
        rows = max(1, MOST_OBJECTS // (copies * self.objects(batch[0])))
        results = map(function, *(column.split(rows) for column in batch))
        return [torch.cat(column) for column in zip(*results, strict=True)]

    def _values(self, state: Tensor) -> tuple[Tensor]:
        assert self.value
        return (TwoHot(self.value(self.encoder(state) if self.discrete else state)).mean(),)

    def _step(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.model
        encoder = self.model_encoder
        grid = encoder(state) if self.discrete else state
        prediction = self.model(grid, actions, snap=lambda features: encoder(encoder.snap(features)))
        next_state = encoder.snap(prediction.features) if self.discrete else prediction.features
        reward = TwoHot(prediction.reward)
        terminated = prediction.termination.argmax(1).bool()
        return next_state, reward.mode() if self.snaps_reward else reward.mean(), terminated
