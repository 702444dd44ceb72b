"""CUDA graphs' own checks, against a stand-in on the CPU that follows torch's rules for them."""

import contextlib
import gc
import weakref

import pytest
import torch
from helpers import parts
from test_fast import COMMANDS, train

from worldsweep.agents.base import Compute
from worldsweep.agents.fast import graphs, planet
from worldsweep.agents.fast.guards import Trace
from worldsweep.agents.fast.recording import Recorded
from worldsweep.agents.fast.tape import Recorder
from worldsweep.agents.fast.wrapping import FastPath


class Cuda:
    """Capturing runs nothing. Destroying a graph spoils the others, and a failed capture the generator."""

    def __init__(self):
        self.made, self.replays, self.fault, self.capturing = [], 0, None, False

    def new_graph(self):
        graph = type("Graph", (), {})()
        self.made.append(weakref.ref(graph))
        return graph

    @contextlib.contextmanager
    def graph(self, graph, pool=None):
        assert not gc.isenabled()
        generator, self.capturing = torch.get_rng_state(), True
        with graphs.Undo(Trace()) as undo, Recorder(Trace(), True) as recorder:
            yield
        outputs = [torch.empty(0, dtype=torch.uint8).set_(storage) for storage in recorder.blocks]
        play, filled = recorder.tape(outputs, 1)
        torch.set_rng_state(generator)
        for whole, before in undo.before.values():
            whole.copy_(before)
        if self.fault == "capture" and pool:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nand more")
        self.capturing = False

        def replay():
            assert all(each() for each in self.made)
            self.replays += 1
            untouched = [(whole, whole.clone()) for whole, _ in undo.before.values()]
            play()
            for output, values in zip(outputs, filled, strict=True):
                output.copy_(values)
            for whole, before in untouched if self.fault == "lost write" else ():
                whole.copy_(before)

        graph.replay = replay

    def get_rng_state(self):
        assert not self.capturing
        return torch.get_rng_state()

    def set_rng_state(self, state):
        assert not self.capturing
        torch.set_rng_state(state)


@pytest.fixture
def cuda(monkeypatch):
    fake = Cuda()
    replaced = {
        "CUDAGraph": fake.new_graph,
        "stream": lambda _: contextlib.nullcontext(),
        **dict.fromkeys(["Stream", "current_stream", "synchronize", "graph_pool_handle"], object),
        **{name: getattr(fake, name) for name in ("graph", "get_rng_state", "set_rng_state")},
    }
    for name, value in replaced.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: None)
    monkeypatch.setattr(Recorded, "_recorder", lambda _: graphs.Graphs())
    monkeypatch.setattr(graphs, "_immortal", [])
    return fake


@pytest.mark.parametrize(
    ("fault", "said"), [(None, ""), ("capture", "cannot be captured"), ("lost write", "other numbers")]
)
def test_a_graph_that_fails_or_disagrees_is_not_used_and_changes_nothing(cuda, fault, said, caplog):
    total, cuda.fault = torch.zeros(6), fault

    def function(values):
        total[1:4].add_(values * torch.rand(3))
        return values + 1, (values > 0).long()

    found = []
    for call in (function, Recorded(function, torch.device("cpu"))):
        torch.manual_seed(0)
        total.zero_()
        found.append([(call(torch.randn(3)), total.clone()) for _ in range(8)])
    torch.testing.assert_close(*found, rtol=0, atol=0)
    assert cuda.replays == {None: 6, "capture": 0, "lost write": 1}[fault]
    assert [said in record.message for record in caplog.records] == [True] * bool(fault)
    assert gc.isenabled()


def test_no_graph_is_destroyed_with_its_function(cuda):
    kept = Recorded(torch.sin, torch.device("cpu"))
    for _ in range(3):
        passing = Recorded(torch.cos, torch.device("cpu"))
        for function in [kept, passing] * 3:
            function(torch.ones(2))
        gc.collect()
    assert len([each for each in cuda.made if each()]) == 4


@pytest.mark.parametrize("command", [COMMANDS[5], COMMANDS[6]])
def test_our_agents_updates_pass_the_check(cuda, command, caplog):
    metrics = train(command, 4)[0]
    assert cuda.replays > 2
    assert "through Python" not in caplog.text
    torch.testing.assert_close(metrics[:4], train(f"{command} fast=false", 4)[0][:4], rtol=1e-3, atol=1e-5)


def test_each_evaluation_of_planet_plays_the_same_graphs(cuda, monkeypatch):
    agent = parts("env.resolution=16 fast=false planner.horizon=2 planner.iterations=1").agent
    monkeypatch.setattr(FastPath, "on_cpu", False)
    planet.accelerate(agent, FastPath(Compute(torch.device("cpu")), shortcuts=True, all_ours=True))
    for _ in range(3):
        policy = agent.policy(2, agent.context.planner)
        for _ in range(3):
            policy(torch.zeros(2, 3, 16, 16, dtype=torch.uint8), None)
    assert (len(cuda.made), cuda.replays) == (1, 7)
