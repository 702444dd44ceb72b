"""The GPU path: as far as fake CUDA tensors can show, and with `pytest -m cuda` on a real one."""

import contextlib
import dataclasses
from unittest import mock

import pytest
import torch
from helpers import parts
from test_fast import COMMANDS, train
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from worldsweep.agents.base import Compute
from worldsweep.agents.common.replay import Batch
from worldsweep.agents.fast.graphs import Graphs
from worldsweep.agents.fast.tape import Call, Inspector, waits_for_values
from worldsweep.agents.sets.cells import Transitions
from worldsweep.runner.acceleration import Acceleration

CUDA = torch.device("cuda", 0)
# A torch built without CUDA cannot fake it. Its meta device also holds no data, and mixes with no other.
FAKE = CUDA if torch.backends.cuda.is_built() else torch.device("meta")


class Capturable(TorchDispatchMode):
    """Raises at whatever a CUDA graph cannot hold: a wait for the device, or a copy from the host."""

    def __init__(self):
        super().__init__()
        self.graph = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not waits_for_values(operation, args), operation
        result = operation(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        if operation.namespace != "prim":
            assert all(tensor.device == FAKE for tensor in tensors), operation
            self.graph.append((operation, [tensor.shape for tensor in tensors]))
        return result


def gru_cell(inputs, belief, *weights):
    """Of the same shapes and inputs."""
    gates = torch.nn.functional.linear(inputs, *weights[::2]) + torch.nn.functional.linear(
        belief, *weights[1::2]
    )
    return gates.chunk(3, -1)[0].tanh()


@pytest.fixture
def graphs(monkeypatch):
    """What would have been captured. Nothing is played back, so every call after the rehearsals adds one."""
    found = []

    def capture(_, call, trace, keep):
        with Capturable() if keep else contextlib.nullcontext() as watched, Inspector(trace):
            result = call()
        found.extend([watched.graph] if keep else [])
        return Call(result, None, None)

    monkeypatch.setattr(Graphs, "__call__", capture)
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    if FAKE == CUDA and not torch.cuda.is_available():  # autograd asks the driver, even about fakes
        monkeypatch.setattr(torch.autograd, "grad", lambda _, inputs, **__: [*map(torch.zeros_like, inputs)])
    # This has no fake on CUDA.
    monkeypatch.setattr(torch.nn.GRUCell, "forward", lambda cell, *both: gru_cell(*both, *cell.parameters()))
    with torch.autograd.set_multithreading_enabled(False):
        yield found


def move(network, device=None, **_):
    """Module.to, which cannot move fake parameters."""
    for module in network.modules() if device else []:
        for name, parameter in [*module.named_parameters(recurse=False)]:
            if parameter.device != device:
                setattr(
                    module, name, torch.nn.Parameter(parameter.detach().to(device), parameter.requires_grad)
                )
        for name, buffer in [*module.named_buffers(recurse=False)]:
            setattr(module, name, buffer.to(device))
    return network


def on_fake_gpu(command):
    real = parts(command).agent
    compute = Compute(FAKE, bfloat16=real.mixed_precision)
    with (mode := FakeTensorMode(allow_non_fake_inputs=True)), mock.patch.object(torch.nn.Module, "to", move):
        agent = type(real)(real.settings, dataclasses.replace(real.context, compute=compute))
        Acceleration(type(real), real.settings, compute, command).apply(agent)
    return mode, agent


def one_fixed_graph(graphs, function, *arguments):
    graphs.clear()
    for _ in range(8):
        function(*arguments)
        if len(graphs) == 2:
            break
    first, second = graphs
    return len(first) > 20 and first == second


@pytest.mark.parametrize("command", ["agent=cp", "agent=up recipe=paper"])
def test_a_set_agents_updates_and_search_are_each_one_graph(command, graphs):
    mode, agent = on_fake_gpu(f"{command} env.size=4 agent.exploration.policy=planner planner.budget=1")
    with mode:
        codes, rows = torch.zeros(32, 4, 4, dtype=torch.long, device=FAKE), torch.zeros(32, device=FAKE)
        steps = Transitions(codes, rows.long(), rows, rows.bool(), codes)
        assert one_fixed_graph(graphs, agent.q_learning.learn, steps, rows.long(), rows)
        assert one_fixed_graph(graphs, agent.model_learning.learn, steps, rows.long(), rows[0])
        with torch.no_grad():
            assert one_fixed_graph(graphs, agent.choose_exploring, codes, rows.bool())


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_planets_updates_and_decision_are_each_one_graph(recipe, graphs):
    mode, agent = on_fake_gpu(
        f"recipe={recipe} env.resolution=32 augment=mirror planner.horizon=2 planner.iterations=1 "
        "agent.value.enabled=true agent.value.averaged=true agent.value.imagined_steps=1"
    )
    with mode:
        frames = torch.zeros(3, 2, 3, 32, 32, dtype=torch.uint8, device=FAKE)
        actions, rewards = torch.zeros(3, 2, 1, device=FAKE), torch.zeros(3, 2, device=FAKE)
        batch = Batch(frames, actions, rewards, rewards.bool(), rewards.bool())
        assert one_fixed_graph(graphs, agent.learn_model, batch, rewards[0, 0])
        assert one_fixed_graph(
            graphs, agent.learn_value, batch._replace(observations=agent.views.inputs(frames))
        )
        assert one_fixed_graph(graphs, agent.policy(2, agent.context.planner), frames[0], None)


@pytest.mark.cuda
@pytest.mark.parametrize("command", COMMANDS)
def test_cuda_graphs_train_as_running_does(command, monkeypatch):
    """Kernels on a GPU add in any order, so only nearly."""
    played, capture = train(command, 6, CUDA), Graphs.__call__
    monkeypatch.setattr(Graphs, "__call__", lambda own, call, trace, keep: capture(own, call, trace, False))
    torch.testing.assert_close(played[0], train(command, 6, CUDA)[0], rtol=0.05, atol=1e-3)
