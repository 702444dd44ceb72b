"""PlaNet's fast path."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.fast import vision
from worldsweep.agents.fast.activations import LANES, gru_gates
from worldsweep.agents.fast.threads import in_microbatches
from worldsweep.agents.fast.wrapping import FastPath, in_bfloat16, swap_modules
from worldsweep.agents.planet.agent import Planet
from worldsweep.agents.planet.controller import Controller
from worldsweep.agents.planet.model import WorldModel
from worldsweep.planners.base import Planner
from worldsweep.planners.cem import Cem

CACHED_STATES = 120_000  # numbers in a microbatch of imagined states
NARROW = 128  # a belief of fewer numbers stays in float32, which on a CPU is several times as fast


def accelerate(planet: Planet, path: FastPath) -> None:
    agent: Any = planet  # whose methods are replaced
    model, settings, compute = agent.model, planet.settings, path.compute
    if path.shortcuts:
        _swap_layers(model, path)
    if compute.bfloat16:
        model.encoder.forward = partial(in_bfloat16, compute.device, model.encoder.forward)
        model.decoder.error = partial(in_bfloat16, compute.device, model.decoder.error)
        if settings.rssm.belief >= NARROW:
            model.rollout = partial(_rollout_in_bfloat16, model.rollout)
    if path.shortcuts and path.on_cpu:
        model.rollout = partial(_rollout_in_microbatches, model.rollout, path.threads)
    model.imagine = path.recorded(model.imagine, ours=path.shortcuts)

    path.microbatch(
        planet.optimisers["model"],
        lambda batch: min(path.threads, batch.observations.numel() // vision.CACHED_PIXELS),
        dim=1,
    )
    # Strided convolutions keep a CPU busy with arithmetic, and a tape would only copy their results.
    if settings.vision.kind != "convolutions" or not path.on_cpu:
        agent.learn_model = path.recorded(agent.learn_model, ours=path.all_ours)
        agent.learn_value = path.recorded(agent.learn_value, ours=False)
    if not path.on_cpu:  # on a CPU the model's own recordings are enough
        agent.make_controller = partial(_recorded_controller, agent.make_controller, path, {})
        agent.controller = agent.make_controller(planet.context.planner, planet.explorers)


@torch.no_grad()
def compile_kernels(planet: Planet) -> None:
    planet.model.imagine(
        planet.model.rssm.initial_state(64), torch.zeros(1, 64, planet.context.spec.actions.size)
    )


class FusedGru(nn.GRUCell):
    def forward(self, inputs: Tensor, belief: Tensor) -> Tensor:  # type: ignore[override]
        if torch.is_grad_enabled() or belief.dtype != torch.float32 or belief.shape[1] < LANES:
            return super().forward(inputs, belief)
        from_input = functional.linear(inputs, self.weight_ih, self.bias_ih)
        return gru_gates(from_input, functional.linear(belief, self.weight_hh, self.bias_hh), belief)


def _swap_layers(model: WorldModel, path: FastPath) -> None:
    settings, both_ours = (
        model.settings.vision,
        {type(model.encoder), type(model.decoder)} <= vision.STAND_INS.keys(),
    )
    if both_ours and settings.kind == "convolutions":
        model.preprocess.__class__ = vision.ChannelsLastPreprocessing
        for part in (model.encoder, model.decoder):
            part.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    elif both_ours and [settings.encoder_kernels[0]] == settings.decoder_kernels == [vision.WORD]:
        model.preprocess.__class__ = vision.PatchPreprocessing
    swap_modules(model.encoder, vision.STAND_INS)
    if not model.spec.beside:  # whose frames lie in one row with the vectors
        swap_modules(model.decoder, vision.STAND_INS)
    if path.on_cpu:
        swap_modules(model.rssm, {nn.GRUCell: FusedGru})


Rollout = Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]]


def _rollout_in_bfloat16(
    rollout: Rollout, start: Tensor, actions: Tensor, noise: Tensor | None
) -> tuple[Tensor, Tensor]:
    with torch.autocast(start.device.type, torch.bfloat16):
        state, predicted = rollout(start.bfloat16(), actions.bfloat16(), noise)
    return state.float(), predicted.float()


def _rollout_in_microbatches(
    rollout: Rollout, threads: int, start: Tensor, actions: Tensor, noise: Tensor | None
) -> tuple[Tensor, Tensor]:
    count = math.ceil(start.numel() / CACHED_STATES)
    results = in_microbatches(
        lambda own, *rest: rollout(own[0], *rest), count, threads, start[None], actions, noise, dim=1
    )
    states, predicted = zip(*results, strict=True)
    return torch.cat(states), torch.cat(predicted, 1)


def _recorded_controller(
    make: Callable[[Planner, int], Controller],
    path: FastPath,
    decisions: dict[Planner, Any],
    planner: Planner,
    rows: int,
) -> Controller:
    """Each evaluation has a new controller, but they share their graphs, which are never freed."""
    controller = make(planner, rows)
    if type(planner) is Cem:  # another planner may plan with more than torch
        controller.decide = decisions.setdefault(planner, path.recorded(controller.decide, ours=False))  # type: ignore[method-assign]
    return controller
