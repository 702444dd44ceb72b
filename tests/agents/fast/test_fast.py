"""The fast path: recordings against running the functions, and all of it against `fast=false`."""

import pytest
import torch
from helpers import CPU, parts

from worldsweep.agents.fast import recording
from worldsweep.agents.fast.recording import Recorded
from worldsweep.agents.fast.threads import in_microbatches
from worldsweep.runner.training import Training

PAPER = "recipe=paper env.size=4 agent.warm_up=64 agent.exploration.epsilon_share=0 agent.value.batch_size=16"
TUNED = "env.size=4 agent.warm_up=128 agent.update_every=16"
COMMANDS = [
    f"agent=cp {PAPER} cluster.threads=2",
    f"agent=up {PAPER}",
    f"agent=cp {TUNED} agent.model.every=1 augment=mirror cluster.threads=2",
    f"agent=dyna {TUNED} agent.model.every=1",
    f"agent=noset {TUNED}",
    f"agent=cp_graph {TUNED}",
    "recipe=smoke env.resolution=32 augment=translate agent.updates=6 agent.final_share=0 "
    "agent.value.enabled=true agent.value.averaged=true agent.round_steps=4",
    "recipe=smoke env.resolution=16 agent=tdmpc2 agent.networks.q_heads=3 agent.networks.dropout=0.1",
]


def train(command, updates, device=CPU):
    """Every update's metrics, and every parameter at the end."""
    torch.manual_seed(0)
    built = parts(command, device)
    agent, metrics = built.agent, []
    training = Training(agent, built.training_env(agent.environments, 0), agent.context.steps)
    while training.update < updates:
        metrics += (training.advance() or {}).values()
    network = getattr(agent, "modules", None) or agent.model
    return torch.tensor(metrics), torch.cat([each.detach().flatten() for each in network.parameters()])


@pytest.mark.parametrize("command", COMMANDS)
def test_playing_back_gives_the_very_numbers_of_running(command, monkeypatch):
    played, tape = train(command, 6), recording._tape
    monkeypatch.setattr(
        recording, "_tape", lambda call, trace, keep, threads: tape(call, trace, False, threads)
    )
    torch.testing.assert_close(played, train(command, 6), rtol=0, atol=0)


@pytest.mark.parametrize("command", COMMANDS)
def test_training_agrees_with_the_plain_path(command):
    """Adam, with an epsilon so large that a step is in proportion to the gradient."""
    if "tdmpc2" in command:  # whose epsilon is fixed
        command += " agent.optimiser=adam agent.schedule=constant"
    elif "agent=" in command:
        named = ["model"] + ["value"] * ("cp_graph" not in command)
        options = ["kind=adam", "epsilon=100.0", "learning_rate=1.0", "decay_share=0", "weight_decay=0"]
        command += "".join(f" agent.{part}.optimiser.{option}" for part in named for option in options)
    else:
        command += " agent.optimiser=adam agent.epsilon=100.0 agent.weight_decay=0"
    start, fast, plain = train(command, 0)[1], train(command, 3), train(f"{command} fast=false", 3)
    torch.testing.assert_close(fast[0], plain[0], rtol=1e-3, atol=1e-5)
    assert (fast[1] - plain[1]).norm() < 2e-3 * (plain[1] - start).norm()


def test_a_recording_follows_its_arguments_the_tensors_that_it_finds_and_the_generator():
    total = torch.zeros(3)

    def function(values, flipped):
        total.add_(torch.arange(3) * values.sum())
        scratch = torch.zeros(3).add_(total)
        return {"drawn": torch.rand(3) + scratch, "view": (values.flip(0) if flipped else values)[1:]}

    found = []
    for call in (function, Recorded(function, CPU)):
        torch.manual_seed(0)
        total.zero_()
        found.append([call(torch.randn(2 + number % 2), number % 3 == 0) for number in range(24)])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_microbatches_played_side_by_side_keep_their_memory_apart(threads):
    def function(values):
        shared = values.mean(0).exp()
        return torch.cat(
            in_microbatches(
                lambda piece: (piece.sin() * shared).cos().tanh() + shared, 5, threads, values * 2
            )
        )

    recorded = Recorded(function, CPU, threads)
    for values in torch.randn(20, 10, 20_000):
        assert recorded(values).equal(function(values))


@pytest.mark.parametrize(
    "function",
    [lambda x: x * x.sum().item(), lambda x: x[x > 0], lambda x: x.nonzero(), lambda x: x.unique()],
)
def test_what_would_stall_a_gpu_is_not_recorded(function, caplog):
    recorded = Recorded(function, CPU)
    for values in torch.randn(8, 4):
        assert recorded(values).equal(function(values))
    (record,) = caplog.records
    assert "depends on a tensor's values" in record.message
