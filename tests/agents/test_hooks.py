"""A user's own losses and components, named by `_target_`."""

import subprocess
import sys

import pytest
from helpers import CPU, EXAMPLES, cli, config, execute, metrics, numbers, parts, requests, start
from test_loop import stopping_after

from worldsweep.agents.base import Compute, Unsuited, who_can
from worldsweep.runner.loop import Interrupted
from worldsweep.runner.parts import Parts
from worldsweep.store.errors import UserError

PLANET = (
    "recipe=smoke env.resolution=16 steps=200 agent.updates=8 log_every=1 eval.every=0 eval.episodes=1 "
    "eval.validation_episodes=1 planner.horizon=2 planner.iterations=1 agent.optimiser=adam "
    "agent.learning_rate=0.001"
)
CP = (
    "agent=cp recipe=smoke env.size=3 steps=320 log_every=1 eval.every=0 eval.tasks=[train] "
    "eval.controls=false agent.model.every=1 agent.value.optimiser.kind=adam "
    "agent.model.optimiser.kind=adam planner.budget=1"
)
LOSS = "+agent.losses.mine._target_=own_components.Centred"


def logged(folder, key):
    return [row[key] for row in metrics(folder) if key in row]


@pytest.mark.parametrize(
    ("command", "own", "key"),
    [
        (PLANET, f"{LOSS} +agent.losses.mine.weight=1000", "loss"),
        (PLANET, "agent.encoder._target_=own_components.FlatEncoder", "loss/kl"),
        (PLANET, "agent.decoder._target_=own_components.AbsoluteDecoder", "loss/pixels"),
        (
            PLANET,
            "agent.world_model._target_=own_components.Doubled +agent.world_model.factor=9",
            "loss/pixels",
        ),
        (CP, f"{LOSS} +agent.losses.mine.weight=1000", "loss/dynamics"),
        (CP, "agent.encoder._target_=own_components.Squashed", "loss/dynamics"),
        (CP, "agent.model._target_=own_components.Pessimist", "loss/reward"),
    ],
)
def test_a_hook_counts_and_gives_the_numbers_of_the_plain_path(command, own, key, tmp_path, caplog):
    for name, more in {"fast": own, "plain": f"{own} fast=false", "ours": "fast=false"}.items():
        execute(f"{command} {more}", tmp_path / name)
    fast, plain, ours = (logged(tmp_path / name, key) for name in ("fast", "plain", "ours"))
    assert fast == pytest.approx(plain, rel=2e-3)
    assert fast != pytest.approx(ours, rel=0.01)
    assert "through Python" not in caplog.text
    assert ("is slower" in caplog.text) == ("model._target_" in own)


@pytest.mark.parametrize(("command", "rows"), [(PLANET, 8), (CP, 32)])
def test_a_loss_sees_the_whole_batch_and_is_trained_logged_and_resumed(command, rows, tmp_path):
    composed = config(f"{command} {LOSS} cluster.threads=2")

    def head(run):
        owner = getattr(run.parts.agent, "model_learning", None) or run.parts.agent.model
        return owner.added_losses["mine"].head.weight

    before = head(whole := start(composed, tmp_path / "whole")).clone()
    whole.execute(lambda _: None)
    assert not head(whole).equal(before)
    progress = logged(tmp_path / "whole", "mine/progress")
    assert progress == pytest.approx([number / len(progress) for number in range(len(progress))])
    assert set(logged(tmp_path / "whole", "mine/rows")) == {rows}

    with pytest.raises(Interrupted):
        start(composed, tmp_path / "broken").execute(stopping_after(104 if rows == 8 else 12, Interrupted))
    assert logged(tmp_path / "broken", "loss/mine")
    start(composed, tmp_path / "broken").execute(lambda _: None)
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


def test_a_loss_of_no_weight_changes_nothing_else(tmp_path):
    execute(f"{PLANET} fast=false", tmp_path / "ours")
    execute(f"{PLANET} fast=false {LOSS} +agent.losses.mine.weight=0", tmp_path / "own")
    assert logged(tmp_path / "own", "loss") == pytest.approx(logged(tmp_path / "ours", "loss"), rel=1e-5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("+agent.losses.mine.weight=1", "agent.losses.mine: needs a _target_"),
        ("+agent.losses.mine._target_=nowhere.Mine", "cannot import _target_ nowhere.Mine"),
        ("agent.decoder._target_=own_components.FlatEncoder", "is not a subclass of .*decoders.Decoder"),
        (f"{LOSS} +agent.losses.mine.wieght=1", "wieght: .* It takes: weight"),
        (f"{LOSS} +agent.losses.mine.weight=much", "weight: input should be a valid number"),
        ("+agent.encoder.width=3", "no key 'agent.encoder.width'. Valid choices: _target_"),
        (f"agent=ddqn {LOSS}", "this agent has none"),
    ],
)
def test_a_hook_that_cannot_work_is_refused(command, message):
    with pytest.raises(UserError, match=message):
        parts(command)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("mine._target_=own_components.PerRow", "no axes"),
        ("kl._target_=own_components.Centred", "own losses"),
    ],
)
def test_a_loss_that_is_no_scalar_or_takes_one_of_our_names_stops_the_run(loss, message, tmp_path):
    with pytest.raises(Unsuited, match=message):
        execute(f"{PLANET} +agent.losses.{loss}", tmp_path)


@pytest.mark.long
def test_a_loss_that_is_added_to_a_users_file_later_is_a_change(tmp_path):
    (file := tmp_path / "mine/agent/mine.yaml").parent.mkdir(parents=True)
    file.write_text("# @package _global_\ndefaults: [planet, _self_]\nagent:\n  name: mine\n")
    command = f"--config-dir mine agent=mine {PLANET} fast=false"
    assert cli(command)[0] == 0
    file.write_text(file.read_text() + "  losses:\n    new:\n      _target_: own_components.Centred\n")
    assert "agent.losses.new._target_ was None and is now own_components.Centred" in cli(command)[1]
    assert cli(command, "seed=1", "code=accept")[0] == 0
    assert not logged(next(tmp_path.glob("results/*/*/seed1")), "loss/new")
    assert cli(command, "code=redo")[0] == 0
    assert logged(next(tmp_path.glob("results/default/mine*/seed0")), "loss/new")


@pytest.mark.parametrize(
    ("name", "command", "key"), [("inverse", PLANET, "inverse/error"), ("spotlight", CP, "loss/selection")]
)
def test_the_examples_stay_on_the_fast_path(name, command, key, tmp_path, caplog):
    (request,) = requests(f"{command.removeprefix('agent=cp ')} agent={name}", search=EXAMPLES)
    start(request.config, tmp_path).execute(lambda _: None)
    assert logged(tmp_path, key)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.long
def test_the_plain_path_imports_nothing_of_the_fast_one_and_serves_when_that_cannot_load():
    script = (
        "import sys, helpers, pathlib\n"
        f"helpers.execute('{PLANET} fast=false', pathlib.Path('plain'))\n"
        "assert not [name for name in sys.modules if name.startswith(('numba', 'worldsweep.agents.fast'))]\n"
        "sys.modules['numba'] = None\n"
        f"helpers.execute('{PLANET}', pathlib.Path('broken'))\n"
        "assert helpers.numbers(pathlib.Path('broken')) == helpers.numbers(pathlib.Path('plain'))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "runs in plain torch, because the fast path cannot be loaded" in done.stderr


@pytest.mark.parametrize(
    "env",
    ["env=lava", "env=pendulum", "env=gym env.id=CartPole-v1", "env=gym env.id=CartPole-v1 env.pixels=true"],
)
def test_the_agents_that_a_refusal_names_are_those_that_can(env):
    names, able = ["planet", "tdmpc2", "cp", "up", "wm_cp", "ddqn", "noset", "dyna", "cp_graph"], []
    for name, request in zip(
        names, requests(*(f"agent={each} {env} eval.tasks=[train]" for each in names)), strict=True
    ):
        try:
            spec = Parts(request.config, Compute(CPU, fast=False)).agent.context.spec
            able.append(name)
        except UserError:
            pass
    assert who_can(spec).endswith(f"agent={', '.join(able)}")
