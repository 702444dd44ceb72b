"""TD-MPC2's fast path."""

from typing import Any

import torch
from torch import Tensor, nn

from worldsweep.agents.fast.norm import FusedNorm
from worldsweep.agents.fast.wrapping import FastPath, swap_modules
from worldsweep.agents.tdmpc2.agent import Tdmpc2
from worldsweep.agents.tdmpc2.model import Pixels


def accelerate(tdmpc2: Tdmpc2, path: FastPath) -> None:
    agent: Any = tdmpc2  # whose methods are replaced
    if path.shortcuts and path.on_cpu:
        swap_modules(agent.modules, {nn.LayerNorm: FusedNorm})
        if path.all_ours:
            swap_modules(agent.model, {Pixels: ChannelsLastPixels})
    agent.learn = path.recorded(agent.learn, ours=path.all_ours)
    agent.decide = path.recorded(agent.decide, ours=False)  # the planner may be a user's


def compile_kernels(agent: Tdmpc2) -> None:
    agent.prior.mode(torch.zeros(2, agent.settings.networks.latent)).sum().backward()


class ChannelsLastPixels(Pixels):
    def forward(self, frames: Tensor) -> Tensor:
        return super().forward(frames.contiguous(memory_format=torch.channels_last))
