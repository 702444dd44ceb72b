"""How often training waits for its device: counted by torch on a GPU, and otherwise on the meta device."""

import contextlib
import warnings

import pytest
import torch
from helpers import parts
from torch.utils._python_dispatch import TorchDispatchMode

from worldsweep.runner.training import Training

aten, META = torch.ops.aten, torch.device("meta")
PLANET = (
    "agent=planet steps=400 planner.horizon=2 planner.iterations=1 agent.chunk_length=3 agent.seed_steps=200"
)
SETS = "env.size=4 agent.warm_up=64 agent.exploration.epsilon_share=0"
GYM = "env=gym env.id=MiniGrid-Empty-5x5-v0"
COMMANDS = [
    f"{PLANET} env.resolution=16 augment=mirror_translate agent.balance=0.5",
    f"{PLANET} env=gym env.id=Pendulum-v1 agent.value.imagined_steps=1",
    f"{PLANET} env=gym env.id=CartPole-v1 agent.value.imagined_steps=1",
    "agent=tdmpc2 recipe=smoke env.resolution=16 steps=400 agent.stretch=100",
    f"agent=cp recipe=paper planner.budget=1 agent.layer.depth=1 {SETS}",
    f"agent=cp augment=mirror {SETS}",
    f"agent=cp_graph {SETS}",
    f"agent=dyna {SETS}",
    f"agent=ddqn {GYM} env.pixels=true env.resolution=16 agent.warm_up=64 agent.exploration.epsilon_share=0",
]


class MetaWaits(TorchDispatchMode):
    """Meta tensors hold no values, so whatever would wait for some raises, unless it is made up here."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            self.waits += [operation] * (not kwargs.get("non_blocking"))
            if args[0].is_meta:
                return torch.zeros(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        elif operation is aten.copy_.default and args[0].device != args[1].device:
            self.waits.append(operation)
        elif operation is aten.nonzero.default and args[0].is_meta:
            self.waits.append(operation)
            return args[0].new_empty(1, args[0].ndim, dtype=torch.long)
        return operation(*args, **kwargs)


@contextlib.contextmanager
def counting(device):
    if device == META:
        with MetaWaits() as mode:
            yield mode.waits
        return
    with warnings.catch_warnings(record=True) as waits:
        torch.cuda.set_sync_debug_mode("warn")
        warnings.simplefilter("always")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("where", ["meta", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_a_step_waits_only_for_its_actions_and_an_update_at_most_for_new_experience(command, where):
    device = torch.device(where)
    with counting(device) as waits:
        agent = (built := parts(f"{command} fast={device != META}", device)).agent
        training = Training(agent, built.training_env(agent.environments, 0), agent.context.steps)

        def count(advance):
            waits.clear()
            advance()
            return [*map(str, waits)]

        def update():
            training.steps, steps = training.step, training.steps  # so that an update is all that is left
            training.advance()
            training.steps = steps

        while training.acts_next:
            training.act()
        for _ in range(1 if device == META else 8):  # graphs are made
            update()
            training.act()
        for _ in range(2):
            assert len(found := count(training.act)) == 1, found
        assert len(found := count(update)) <= ("planet" in command or "tdmpc2" in command), found
        assert count(update) == []
