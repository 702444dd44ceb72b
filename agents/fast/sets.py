"""The set agents' fast path."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from worldsweep.agents.base import Policy
from worldsweep.agents.common.mlp import Mlp
from worldsweep.agents.fast.attention import attention
from worldsweep.agents.fast.convolution import CHANNELS, add_convolution
from worldsweep.agents.fast.norm import FusedNorm
from worldsweep.agents.fast.tape import constant
from worldsweep.agents.fast.threads import in_microbatches, recording
from worldsweep.agents.fast.wrapping import FastPath, swap_modules
from worldsweep.agents.sets.agent import SetAgent
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.layers import Attention
from worldsweep.agents.sets.simulator import MOST_OBJECTS, LearnedSimulator
from worldsweep.agents.sets.value import Neighbourhoods
from worldsweep.planners.base import Notes, Planner, Simulator
from worldsweep.planners.softmax import Softmax
from worldsweep.planners.tree import BestFirst, RandomSearch

CACHED_OBJECTS = 2048  # in a microbatch of an update on a CPU
GPU_OBJECTS = 1 << 16  # in one pass of a search
REMEMBERED = 1 << 27  # bytes, of the states whose actions an evaluation keeps


def accelerate(set_agent: SetAgent, path: FastPath) -> None:
    agent: Any = set_agent  # whose methods are replaced
    # Without a guard, nothing else would notice that a new kind of cell has been met.
    recorded = partial(path.recorded, ours=path.all_ours, watched=lambda: set_agent.cells.kinds)
    if path.shortcuts and path.on_cpu:
        swap_modules(set_agent.modules, STAND_INS)
        for module in set_agent.modules.modules():
            if isinstance(module, FusedAttention):
                constant(module.slopes)
    agent.simulator.in_batches = RecordedBatches(set_agent.simulator, path, recorded)
    if path.all_ours:
        agent.policy = partial(_remembering, agent.policy)

    objects = math.prod(set_agent.cells.objects(set_agent.replay.shape))
    for part in filter(None, (agent.q_learning, agent.model_learning)):
        path.microbatch(
            part.optimiser, lambda batch: max(path.threads, len(batch.action) * objects // CACHED_OBJECTS)
        )
        part.learn = recorded(part.learn)
    if agent.model_learning:
        agent.model_learning.set_initial_priority = recorded(agent.model_learning.set_initial_priority)
    if set_agent.settings.exploration.policy != "planner":
        agent.choose_exploring = recorded(agent.choose_exploring)
    elif type(set_agent.context.planner) in (
        Planner,
        Softmax,
        BestFirst,
        RandomSearch,
    ):  # which use torch alone
        agent.choose_exploring = recorded(agent.choose_exploring, ours=False)


def compile_kernels(agent: SetAgent) -> None:
    codes, zeros = torch.zeros(2, *agent.replay.shape, dtype=torch.long), torch.zeros(2)
    steps = Transitions(codes, zeros.long(), zeros, zeros.bool(), codes)
    if agent.q_learning:
        agent.q_learning.losses(steps, zeros)["loss"].sum().backward()
    if learning := agent.model_learning:
        learning.model.losses(learning.encoder, learning.encoder(codes), steps)
    agent.simulator.values(agent.simulator.start(codes))


class FusedAttention(Attention):
    def attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        if bias is not None and bias.requires_grad:  # a user's bottleneck may learn where its objects lie
            return super().attend(q, k, v, bias)
        return attention(q, k, v, bias)


class FusedNeighbourhoods(Neighbourhoods):
    def forward(self, grid: Tensor) -> Tensor:
        if self.entry.out_features != CHANNELS:
            return super().forward(grid)
        grid = self.entry(grid)
        for layer in self.layers:
            grid = add_convolution(grid + layer.bias, grid.relu(), layer.weight)
        return grid


class InPlaceMlp(Mlp):
    def forward(self, features: Tensor) -> Tensor:
        rows = features.flatten(0, -2)  # as a matrix, since autograd copies a view that is changed in place
        for layer in self:
            rows = rows.relu_() if type(layer) is nn.ReLU else layer(rows)
        return rows.unflatten(0, features.shape[:-1])


STAND_INS: dict[type, type] = {
    Attention: FusedAttention,
    nn.LayerNorm: FusedNorm,
    Neighbourhoods: FusedNeighbourhoods,
    Mlp: InPlaceMlp,
}


class RecordedBatches:
    """Stands in for a simulator's `in_batches`."""

    def __init__(self, simulator: LearnedSimulator, path: FastPath, recorded: Callable[..., Any]) -> None:
        self.simulator, self.path, self.recorded = simulator, path, recorded
        self.recordings: dict[object, Callable[..., Any]] = {}

    def __call__(self, function: Callable[..., Any], copies: int, *batch: Tensor) -> list[Tensor]:
        path, state = self.path, batch[0]
        rows = max(
            1, (MOST_OBJECTS if path.on_cpu else GPU_OBJECTS) // (copies * self.simulator.objects(state))
        )
        if (key := (function.__name__, rows)) not in self.recordings:
            self.recordings[key] = self.recorded(partial(_side_by_side, function, rows, path.threads))
        play, most, results = self.recordings[key], rows * path.threads, []
        for parts in zip(*(column.split(most) for column in batch), strict=True):
            count = len(parts[0])
            if path.all_ours and not recording.get():  # padded, so that a few sizes serve all
                padded = torch.arange(min(_rounded_up(count), most), device=state.device) % count
                parts = tuple(part.index_select(0, padded) for part in parts)
            results.append(
                [torch.cat(column)[: count * copies] for column in zip(*play(*parts), strict=True)]
            )
        return [torch.cat(column) for column in zip(*results, strict=True)]


def _side_by_side(function: Callable[..., Any], rows: int, threads: int, *batch: Tensor) -> list[Any]:
    return in_microbatches(function, math.ceil(len(batch[0]) / rows), threads, *batch)


def _rounded_up(count: int) -> int:
    """To 1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    unit = 1 << max(count.bit_length() - 2, 0)
    return math.ceil(count / unit) * unit


def _remembering(policy: Callable[[int, Planner], Policy], rows: int, planner: Planner) -> Policy:
    unvarying = type(planner) is Planner or (type(planner) is BestFirst and planner.settings.revisit == 1)
    return policy(rows, Remembered(planner) if unvarying else planner)


class Remembered(Planner):
    """An agent that is stuck in a loop would otherwise search from the same states until time runs out."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner.settings, planner.actions)
        self.planner, self.known = planner, dict[bytes, int]()

    def choose(self, simulator: Simulator, state: Tensor, notes: list[Notes]) -> Tensor:
        if len(self.known) * state[0].nbytes > REMEMBERED:
            self.known.clear()
        keys = [each.tobytes() for each in state.cpu().numpy()]
        if new := {key: row for row, key in enumerate(keys) if key not in self.known}:
            found = self.planner.choose(simulator, state[[*new.values()]], [{} for _ in new])
            self.known.update(zip(new, found.tolist(), strict=True))
        return torch.tensor([self.known[key] for key in keys], device=state.device)
