"""`init=`: starting from a finished run's weights."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import TESTS, cli, config, metrics, numbers, requests, start, status
from test_api import LAVA, PLANET, contents, trained
from test_loop import stopping_after

from worldsweep.analysis import read
from worldsweep.runner.loop import Interrupted
from worldsweep.store.errors import UserError
from worldsweep.sweep.config.inheritance import inherited

INIT = "root=. init=study/condition"
LOSS = "+agent.losses.mine._target_=own_components.Centred"


def network(run):
    return getattr(run.parts.agent, "modules", None) or run.parts.agent.model


@pytest.mark.parametrize("command", [f"{PLANET} env.resolution=16", f"agent=cp {LAVA}"])
def test_a_run_starts_from_the_weights_in_new_episodes_counts_the_earlier_steps_and_resumes_alone(command):
    source, path = trained(command)
    before, composed = contents(path), config(f"{command} {INIT} {LOSS}")
    fresh = start(source.config, Path("fresh"))
    run, theirs = start(composed, Path("whole")), dict(network(source).named_parameters())
    own = {name: each for name, each in network(run).named_parameters() if "added_losses" not in name}
    torch.testing.assert_close(own, theirs, rtol=0, atol=0)
    assert not run.training.env.state.equal(fresh.training.env.state)
    run.execute(lambda _: None)
    assert {key: metrics(Path("whole"))[-1][key] for key in source.position} == {
        key: 2 * value for key, value in source.position.items()
    }
    assert contents(path) == before

    with pytest.raises(Interrupted):
        start(composed, Path("broken")).execute(stopping_after(7, Interrupted))
    shutil.rmtree("study")
    start(composed, Path("broken")).execute(lambda _: None)
    assert numbers(Path("broken")) == numbers(Path("whole"))


def test_fixed_random_data_are_made_again_though_the_agent_draws_more_at_its_start():
    command = f"{PLANET} env.resolution=16 agent.data=random steps=600"
    source, _ = trained(command)
    again = start(config(f"{command} {INIT} augment=mirror agent.value.enabled=true"), Path("again"))
    again.execute(lambda _: None)
    first, second = (run.parts.agent.replay.ring[torch.arange(303)] for run in (source, again))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "agent.rssm.belief=7",
            r"do not fit: rssm.cell.weight_ih is \[144, 48\] there.*agent.rssm.belief=48, here 7",
        ),
        ("seed=1", "no run study/condition/seed1 for seed 1"),
    ],
)
def test_a_source_that_does_not_fit_or_is_missing_is_refused(change, message):
    trained(command := f"{PLANET} env.resolution=16")
    with pytest.raises(UserError, match=message):
        start(config(f"{command} {INIT} {change}"), Path("other"))


def test_the_source_is_one_condition_however_its_path_is_typed():
    typed = ["results/a/b", "./results/a/b/", f"{Path.cwd()}/results/a/b"]
    assert {each.config.init for each in requests(*(f"init='{path}'" for path in typed))} == {"a/b"}


def test_the_sources_command_is_inherited_but_for_what_is_typed_or_belongs_to_a_replaced_group():
    (condition,) = shutil.copytree(TESTS / "stored/format1_lava", Path("old")).glob("cp*")

    def keys(*typed):
        return {each.lstrip("+").partition("=")[0] for each in inherited([init, *typed])[: -1 - len(typed)]}

    init = f"init='{condition}'"
    assert {"agent", "recipe", "steps", "env.size", "agent.layer.hidden"} <= keys()
    assert not {"seed", "study", "root", "eval.every"} & keys()
    assert keys() - keys("steps=5", "agent=cp") == {"steps", "agent"}
    assert {key.partition(".")[0] for key in keys("agent=up")} == {"recipe", "steps", "env"}
    with pytest.raises(UserError, match=r"whole study\. Valid choices in it: cp-lava"):
        inherited(["init=old"])


@pytest.mark.long
def test_a_sweep_trains_a_condition_longer_and_notices_when_its_source_is_made_again():
    first = f"-m study=first {PLANET} env.resolution=16 augment=mirror seed=0,1"
    assert cli(first)[0] == 0
    (source,) = Path("results/first").glob("planet*")
    longer = f"-m study=longer init={source} eval.episodes=2"
    code, output = cli(longer, "seed=range(3)")
    assert (code, "no run" in output, [*Path("results/longer").glob("*/seed*")]) == (1, True, [])
    assert cli(longer, "seed=0,1")[0] == 0
    assert "2 already finished" in cli(longer, "seed=0,1")[1]
    assert "1 already finished" in cli(longer.removeprefix("-m "), "seed=1")[1]
    results = read(["results/first", "results/longer"])
    assert sorted(results.scores["step"]) == [200, 200, 400, 400]
    assert any("200 steps in" in note and "400 steps in" in note for note in results.notes)
    assert cli("evaluate results/longer eval.seed=1")[0] == 0
    assert status(next(Path("results/longer").glob("*/seed0/evaluations/*")))["step"] == 400

    shutil.copy(source / "seed1/checkpoint/state.pt", source / "seed0/checkpoint/state.pt")
    assert "seed0/checkpoint/state.pt" in cli(longer, "seed=0,1")[1]
