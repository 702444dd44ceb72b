"""Environments as people write them run, or are refused before the sweep with their mistake named."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, EXAMPLES, cli, config, execute, metrics, parts, status
from hypothesis import given
from hypothesis import strategies as st
from minigrid.wrappers import ImgObsWrapper
from PIL import Image
from test_gym import make
from toys import Counting, Scripted

from worldsweep.agents.base import Unsuited
from worldsweep.agents.common.returns import ReturnRange
from worldsweep.analysis import read
from worldsweep.envs.base import Outcome, Symmetry
from worldsweep.envs.gym import Gym, GymSettings
from worldsweep.runner import evaluation
from worldsweep.runner.loop import Diverged
from worldsweep.store.errors import UserError
from worldsweep.sweep.planning.preflight import check

SMALL = "recipe=smoke steps=24 agent.seed_steps=20 agent.updates=2 agent.chunk_length=4 fast=false"


def odd(name):
    return f"env=gym env.id=odd_envs:Odd{name}-v0 env.resolution=16"


@pytest.mark.parametrize(
    ("name", "sight", "shape"),
    [
        *[(name, "vectors", (2,)) for name in ("SmallSeed", "RewardInAnArray", "ListsAMode", "Doubles")],
        ("GreyStack", "stacks", (4, 16, 16)),
        ("ColourStack", "stacks", (6, 16, 16)),
        ("FloatPicture", "frames", (3, 16, 16)),
        ("Planes", "grids", (5, 6, 4)),
        ("Camera", "frames and vectors", (3 * 16 * 16 + 8,)),
    ],
)
def test_habits_run(name, sight, shape, tmp_path):
    check(config(command := f"{odd(name)} {SMALL}"))
    run = execute(command, tmp_path)
    spec = run.parts.agent.context.spec
    assert (run.score, spec.sight, spec.observation_shape) == (10, sight, shape)


def test_a_picture_and_a_vector_both_reach_the_model():
    env = make("odd_envs:OddCamera-v0", resolution=16)
    before = env.observe()
    env.step(torch.zeros(1, 1), 3)
    frames, vectors = env.spec.split(after := env.observe())
    assert (frames.unique().tolist(), vectors.tolist()) == ([60], [[3 / 16, -1 / 16]])
    model = parts(f"{odd('Camera')} {SMALL}").agent.model
    other_picture, other_vector = (
        torch.cat([after[:, :-8], before[:, -8:]], 1),
        torch.cat([before[:, :-8], after[:, -8:]], 1),
    )
    assert len(model.embed(torch.stack([before, other_picture, other_vector]))[:, 0].unique(dim=0)) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("WideBytes", "declares uint8 for its observation, and gave int64"),
        ("TooLong", r"declares the shape \(2,\) for its observation, and gave \(3,\)"),
        ("OutOfBounds", "outside the space that it declares"),
        ("OldStep", "returns four values"),
        ("OldReset", r"reset must return \(observation, info\)"),
        ("TwoRewards", "reward must be one number"),
        ("Raises", r"ZeroDivisionError.*odd_envs\.py, line"),
        ("SeededOnce", "whatever seed reset is given"),
    ],
)
def test_mistakes_are_named_before_the_sweep(name, message):
    with pytest.raises(UserError, match=message):
        check(config(f"{odd(name)} agent=random"))


def test_an_environment_that_ignores_its_seed_is_pointed_out():
    warning, _ = check(config(f"{odd('Unseeded')} agent=random")).warnings
    assert "does not start an episode from its seed alone" in warning


@pytest.mark.parametrize(
    ("fault", "message"), [("observation", r"holds nan at \[1\], in step 30"), ("reward", "reward of inf")]
)
def test_a_number_that_is_not_finite_is_the_environments_fault(fault, message, tmp_path):
    with pytest.raises(Unsuited, match=message):
        execute(f"{odd('Endless')} +env.kwargs.fault={fault} agent=random", tmp_path)


class Lost(Scripted):
    def explore(self, observation, first):
        return torch.full((1, 1), torch.nan)


def test_an_action_that_is_not_finite_is_the_agents(tmp_path):
    with pytest.raises(Diverged, match="an action became nan at step 0"):
        execute("agent=scripted agent._target_=test_odd_envs.Lost", tmp_path)


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_seeds_fit_31_bits_and_the_streams_never_share_one(one, other):
    training, test = (
        Gym(GymSettings(id="odd_envs:OddUsual-v0"), 1, stream, CPU).draw_starts(range(20))
        for stream in ((1, one), (3, other))
    )
    assert max(training.max(), test.max()) < 2**31
    assert not {*(training % 4).tolist()} & {*(test % 4).tolist()}


@pytest.mark.parametrize(
    ("name", "module", "horizon", "sight"),
    [
        ("shimmy:dm_control/cartpole-swingup-v0", "dm_control", 1000, "vectors"),
        ("ALE/Pong-v5", "ale_py", 27_000, "frames"),
        ("MinAtar/Breakout-v1", "minatar", 10_000, "grids"),
    ],
)
@pytest.mark.long
def test_the_fields_benchmarks_run_with_their_own_limits(name, module, horizon, sight):
    pytest.importorskip(module)
    code, output = cli(f"env=gym env.id={name} {SMALL} eval.episodes=1 eval.validation_episodes=1")
    assert code == 0, output
    spec = make(name).spec
    assert (spec.horizon, spec.sight) == (horizon, sight)
    (folder,) = Path("results/default").glob("*/seed0")
    assert not metrics(folder)[-1].get("test/train/cut_short")
    assert "dm_control" not in name or set(pd.read_csv(folder / "episodes.csv")["length"]) == {1000}
    assert module in status(folder)["code"][0]["packages"]


def test_a_cut_that_we_impose_is_in_the_report():
    assert cli(f"-m {odd('Endless')} agent=random env.cut_at=20 env.horizon=null,20 eval.episodes=2")[0] == 0
    (note,) = read(["results/default"]).notes
    assert "100% of the test episodes of env.horizon=None on odd_envs:OddEndless-v0 were cut short" in note


@pytest.mark.parametrize("command", ["env=gym env.id=MiniGrid-Empty-5x5-v0 env.pixels=true", "env=counting"])
def test_no_action_is_repeated_unless_the_task_is_known_to_bear_it(command):
    assert parts(f"{command} agent.chunk_length=4").agent.action_repeat == 1


def test_a_mission_that_varies_is_shown():
    env = make("MiniGrid-GoToDoor-5x5-v0", 12)
    for copy, grid in zip(env.copies, env.observe(), strict=True):
        inner = copy.env.unwrapped
        assert grid[-1, 1, :2].tolist() == list(inner.grid.get(*inner.target_pos).encode()[:2])
    with pytest.raises(ValueError, match=r"another mission in each episode.*env\.mission=false"):
        make("MiniGrid-GoToDoor-5x5-v0", pixels=True)


def test_minigrids_codes_are_no_picture():
    gymnasium.register("Codes-v0", lambda **keywords: ImgObsWrapper(gymnasium.make("MiniGrid-Empty-5x5-v0")))
    assert make("Codes-v0").spec.sight == "grids"


class InPlace(Counting):
    def transition(self, state, action):
        following, reward, ends = super().transition(state, action)
        action.zero_()
        return state.copy_(following), reward, ends

    def observe(self):
        self.buffer = getattr(self, "buffer", torch.zeros(self.rows, 3, 16, 16, dtype=torch.uint8))
        return self.buffer.copy_(super().observe())


class Recorder(Scripted):
    stored = ()

    def store(self, *step):
        self.stored = [*self.stored, step]


def test_an_environment_that_works_in_place_gives_the_same_data(tmp_path):
    command = "agent=scripted agent._target_=test_odd_envs.Recorder steps=30"
    found = [
        execute(f"{command} {more}", tmp_path / str(len(more))).parts.agent.stored
        for more in ("", "env._target_=test_odd_envs.InPlace")
    ]
    torch.testing.assert_close(*found)


class BadMirror(Counting):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.spec = replace(self.spec, mirrors=(Symmetry(torch.clone, torch.Tensor.neg_),))


def test_a_mirror_that_works_in_place_is_refused():
    with pytest.raises(UserError, match="a mirror must give a new tensor"):
        check(config("agent=scripted env._target_=test_odd_envs.BadMirror"))


def test_the_oracle_plans_in_the_dynamics_that_it_is_scored_in(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "env")
    command = "agent=oracle env=counting env._target_=puck.Puck ~env.horizon ~env.shortest eval.episodes=4"
    scores = [
        execute(f"{command} +env.friction={trained} +eval.env.friction=0.0", tmp_path / str(trained)).score
        for trained in (0.0, 0.9)
    ]
    assert scores[0] == scores[1] > 30


@given(st.lists(st.sampled_from([0, 0, 0, 1, 0.25, -0.5]), min_size=1, max_size=12))
def test_a_return_from_any_step_that_would_be_clipped_stops_the_run(rewards):
    sums = [
        0.9 ** np.arange(stop - start) @ rewards[start:stop]
        for stop in range(len(rewards) + 1)
        for start in range(stop)
    ]
    returns, no = ReturnRange(0, 1, 0.9, 1), torch.tensor([False])
    try:
        for reward in rewards:
            returns.scaled(Outcome(torch.tensor([float(reward)]), no, no, torch.ones(1)))
    except Unsuited:
        assert min(sums) < 0 or max(sums) > 1
    else:
        assert -1e-4 <= min(sums) <= max(sums) <= 1 + 1e-4


def test_a_long_episode_is_filmed_only_at_its_beginning(tmp_path):
    execute("agent=random env=counting env.horizon=1000 env.shortest=1000 eval.episodes=1", tmp_path)
    with Image.open(tmp_path / "episode.gif") as film:
        assert film.n_frames == evaluation.VIDEO_STEPS + 1
