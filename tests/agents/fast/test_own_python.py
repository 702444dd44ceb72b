"""Whatever Python a user writes into an update or a decision counts, on the fast path too."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import CPU, TESTS, cli, config, execute, metrics, numbers, parts, start, status
from test_fast import COMMANDS, train
from test_loop import stopping_after
from torch import nn

from worldsweep.agents.fast.recording import Recorded
from worldsweep.agents.fast.wrapping import FastPath
from worldsweep.agents.planet.agent import Planet
from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.sets.agent import SetAgent
from worldsweep.runner import randomness, stock
from worldsweep.runner.loop import Interrupted
from worldsweep.store.errors import UserError

CALLS = 130
WEIGHT = 1.0


@dataclass(slots=True)
class Slotted:
    weight: float = 1.0


class Habits:
    """Each method is a function to record. One of the same name with `_between` runs before each call."""

    shared = 1.0

    def __init__(self):
        self.count, self.weight, self.layer = 0, 1.0, nn.Linear(3, 3)
        self.nested, self.slotted = SimpleNamespace(table={"rates": [1.0]}), Slotted()
        self.array, self.history, self.clock = np.ones(2), [], torch.zeros(())
        self.ticks, self.own_random = itertools.count(), np.random.default_rng(0)

    def annealed(self, x):
        self.weight *= 0.99
        return x * self.weight

    def late_branch(self, x):
        self.count += 1
        return x * 2 if self.count > 100 else x

    def every_hundredth(self, x):
        return x * 2 if self.count % 100 == 0 else x

    def every_hundredth_between(self, number):
        self.count = number

    def switched_once(self, x):
        return x * self.nested.table["rates"][0] * self.slotted.weight * self.shared * WEIGHT * self.array[1]

    def switched_once_between(self, number):
        global WEIGHT
        WEIGHT, Habits.shared = 1.0 + (number > 20), 1.0 + (number > 40)
        self.nested.table["rates"][0], self.slotted.weight = 1.0 + (number > 60), 1.0 + (number > 80)
        self.array[1] = 1.0 + (number > 100)

    def added_attribute(self, x):
        return x * getattr(self, "la" + "ter", 1.0)

    def added_attribute_between(self, number):
        if number == 100:
            self.later = 3.0

    def pythons_generator(self, x):
        return x * 2 if random.random() < 0.02 else x

    def numpys_generator(self, x):
        return x * np.random.rand()

    def own_generator(self, x):
        return x * self.own_random.random()

    def late_import(self, x):
        from random import random as draw

        return x * draw()

    def iterator(self, x):
        return x * next(self.ticks)

    def through_numpy(self, x):
        return x * float(np.asarray(x).sum())

    def through_a_list(self, x):
        return x * x.tolist()[0]

    def tensor_of_tensors(self, x):
        return torch.tensor([x.sum(), x.max()])

    def accumulated(self, x):
        total = torch.tensor(0.0)
        total += x.sum()
        return total

    def tensor_branch(self, x):
        self.clock.add_(1)
        return x * 2 if self.clock > 100 else x

    def remembered(self, x):
        self.history.append(x)
        return self.history[len(self.history) // 2]

    def in_place(self, x):
        return x.mul_(2).sum()

    def gradient(self, x):
        return torch.autograd.grad(self.layer(x).square().sum(), self.layer.bias)[0]

    def gradient_between(self, number):
        layer = self.layer
        if number == 20:
            layer.register_forward_hook(lambda *each: each[-1] * self.weight)
        elif number == 40:
            self.weight = 3.0
        elif number == 60:
            layer.bias.register_hook(torch.neg)
        elif number == 80:
            layer.weight.data = layer.weight.data + 1
        elif number == 100:
            self.layer = nn.Sequential(layer, nn.Dropout())
            self.layer.bias = layer.bias
        elif number == 120:
            layer.eval()

    def attached(self, x):
        return self.layer(x)


HABITS = [name for name, member in vars(Habits).items() if callable(member) and "_between" not in name][1:]


@pytest.mark.parametrize("name", HABITS)
def test_a_recorded_function_gives_what_the_function_gives(name):
    found = []
    for wrap in (lambda function: function, lambda function: Recorded(function, CPU)):
        randomness.seed_all(0)
        habits, results = Habits(), []
        function = wrap(getattr(habits, name))
        for number in range(CALLS):
            getattr(habits, f"{name}_between", bool)(number)
            result = function(given := torch.randn(3))
            results.append((result, result.requires_grad, given))
        found.append(results)
    torch.testing.assert_close(*found)


def test_closures_clocks_and_printing_count(capsys):
    weight = 1

    def scaled(x):
        return x * weight

    recorded = Recorded(scaled, CPU)
    assert [recorded(torch.ones(())).item() for _ in range(5)] == [1] * 5
    weight = 2
    assert recorded(torch.ones(())) == 2
    timed = Recorded(lambda x: x * time.perf_counter_ns(), CPU)
    assert len({timed(torch.ones((), dtype=torch.long)).item() for _ in range(6)}) == 6
    talkative = Recorded(lambda x: print("here") or x, CPU)
    for _ in range(6):
        talkative(torch.ones(()))
    assert capsys.readouterr().out == "here\n" * 6


def test_it_says_once_why_it_is_slow_and_is_played_back_when_a_schedule_has_ended(caplog):
    habits = Habits()
    recorded = Recorded(habits.every_hundredth, CPU)
    for number in range(300):
        habits.count = min(number, 60)
        recorded(torch.ones(3))
    (record,) = caplog.records
    assert "Habits.every_hundredth runs through Python" in record.message
    assert "reads Habits.count" in record.message
    assert all(each.playback for each in recorded.signatures.values())


@pytest.mark.parametrize("command", [COMMANDS[2], *COMMANDS[-3:]])
def test_released_code_passes_the_guards_that_it_does_without(command, monkeypatch, caplog):
    unguarded = train(command, 9)
    recorded = FastPath.recorded
    monkeypatch.setattr(
        FastPath, "recorded", lambda *each, **named: recorded(*each, **named | {"ours": False})
    )
    torch.testing.assert_close(unguarded, train(command, 9), rtol=0, atol=0)
    assert "through Python" not in caplog.text


class AnnealedModel(WorldModel):
    calls = 0

    def losses(self, *arguments):
        self.calls += 1
        terms = super().losses(*arguments)
        return terms | {"loss": terms["loss"] + 100 * max(self.calls - 6, 0) * terms["loss/kl"]}


class Annealed(Planet):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.model = AnnealedModel(settings, context)
        self.model.decoder.register_forward_hook(lambda *each: each[-1] * (1 + random.random()))

    def state_dict(self):
        return super().state_dict() | {"calls": np.int64(self.model.calls)}

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        self.model.calls = saved["calls"]


class Scheduled(SetAgent):
    def update(self, number):
        self.q_learning.discount = 0.9 if number < 6 else 0.2
        return super().update(number)


class Headed(Planet):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.model.head = head = nn.Linear(1, 1)
        self.initial, losses = head.bias.item(), self.model.losses

        def with_head(*arguments):
            terms = losses(*arguments)
            return terms | {"loss": terms["loss"] + head(terms["loss/kl"][None]).square().sum()}

        self.model.losses = with_head


class Stray(Planet):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.heads = {"inverse": nn.Linear(1, 1)}


PLANET = "recipe=smoke env=counting steps=48 agent.chunk_length=4 agent.updates=12 log_every=1 eval.every=0"
GENTLE = "agent.optimiser=adam agent.learning_rate=0.001"
DDQN = "agent=ddqn recipe=smoke env.size=3 steps=448 log_every=1 eval.every=0 eval.tasks=[train]"


@pytest.mark.parametrize(
    ("command", "name", "key"),
    [
        (f"{PLANET} {GENTLE}", "Annealed", "loss"),
        (f"{DDQN} eval.controls=false agent.value.optimiser.kind=adam", "Scheduled", "loss/td"),
    ],
)
def test_a_subclass_trains_as_it_does_without_the_fast_path(command, name, key, tmp_path):
    def losses(more):
        execute(f"{command} {more}", folder := tmp_path / str(len([*tmp_path.iterdir()])))
        return [row[key] for row in metrics(folder) if key in row]

    own = f"agent._target_=test_own_python.{name}"
    fast, plain, unchanged = losses(own), losses(f"{own} fast=false"), losses("")
    assert fast == pytest.approx(plain, rel=1e-3)
    assert fast[-1] != pytest.approx(unchanged[-1], rel=0.05)


def test_a_run_that_goes_through_python_resumes_exactly(tmp_path):
    command = f"{PLANET} agent._target_=test_own_python.Annealed"
    execute(command, tmp_path / "whole")
    for patience in (16, 13, 21):
        with pytest.raises(Interrupted):
            start(config(command), tmp_path / "broken").execute(stopping_after(patience, Interrupted))
    execute(command, tmp_path / "broken")
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


def test_a_head_added_to_the_model_is_trained_at_full_speed_and_any_other_is_named(tmp_path, caplog):
    agent = execute(f"{PLANET} agent._target_=test_own_python.Headed", tmp_path).parts.agent
    assert abs(agent.model.head.bias.item() - agent.initial) > 0.01
    assert all(each.playback for each in agent.learn_model.signatures.values())
    assert "through Python" not in caplog.text
    with pytest.raises(UserError, match=r"no optimiser holds the parameters of heads\.inverse,"):
        parts(f"{PLANET} agent._target_=test_own_python.Stray")


def test_a_method_put_in_one_of_our_classes_loses_the_shortcuts(monkeypatch):
    monkeypatch.setattr(WorldModel, "decode", lambda *_: None)
    assert stock.departure.__wrapped__(Planet).endswith("WorldModel.decode has been replaced")


@pytest.mark.long
def test_the_hashes_of_the_released_agents_are_current():
    assert json.loads(stock.FILE.read_text()) == stock.hashes(*stock.AGENTS), "run `make stock`"


def clone(monkeypatch):
    for name in ("agents", "augment", "cli", "envs", "planners", "runner", "store", "sweep", "conf"):
        shutil.copytree(TESTS.parent / name, Path("clone/worldsweep", name))
    Path("clone/worldsweep/__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", f"{Path('clone').resolve()}:{TESTS}")


def edit(file, old, new):
    path = Path("clone/worldsweep", file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.long
def test_an_edit_of_a_layer_that_a_shortcut_stands_in_for_counts(monkeypatch):
    clone(monkeypatch)
    edit("agents/common/decoders.py", "return pixels[..., : self.side, : self.side]", "return pixels + 5")
    code, output = cli(f"-m {PLANET} {GENTLE} fast=true,false", "--config-dir", str(TESTS / "conf"))
    assert code == 0
    assert output.count("because worldsweep.agents.common.decoders has been edited") == 1
    folders = sorted(Path("results/default").glob("*/seed0"))
    fast, plain = ([row["loss/pixels"] for row in metrics(each) if "loss" in row] for each in folders)
    assert fast == pytest.approx(plain, rel=1e-3)
    assert fast[0] > 16 * 768
    assert sorted(len(status(each)["warnings"]) for each in folders) == [0, 1]


@pytest.mark.long
def test_an_edited_constant_reaches_the_kernels_of_another_module(monkeypatch):
    clone(monkeypatch)
    script = (
        "from worldsweep.envs.lava.batched import *; print(LavaSettings().worlds((0, 0), range(1)).max())"
    )

    def largest_code():
        return subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout

    assert largest_code() == b"10\n"
    edit("envs/lava/rules.py", "4, 0, 0, 1, 0, 0)", "4, 0, 0, 77, 0, 0)")
    assert largest_code() == b"77\n"
