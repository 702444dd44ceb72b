"""env=gym against Gymnasium itself, and the agents on its spaces."""

import gymnasium
import numpy as np
import pytest
import torch
from helpers import CPU, config, execute, parts, requests
from hypothesis import given
from hypothesis import strategies as st
from minigrid.wrappers import FullyObsWrapper
from PIL import Image

from worldsweep.agents.base import Unsuited
from worldsweep.agents.common.returns import ReturnRange
from worldsweep.envs.base import Actions, Choices, Outcome
from worldsweep.envs.gym import Gym, GymSettings
from worldsweep.runner.checks import check
from worldsweep.store.conditions import condition_of
from worldsweep.store.errors import UserError
from worldsweep.sweep.planning import preflight
from worldsweep.sweep.planning.naming import Conditions

ECHO = "env=gym env.id=gym_toys:Echo-v0 recipe=smoke"


def make(name, rows=1, **settings):
    env = Gym(GymSettings(id=name, **settings), rows, (1, 0), CPU)
    env.reset()
    return env


def echo(rows=1, **kwargs):
    return make("gym_toys:Echo-v0", rows, kwargs=kwargs)


@given(st.sampled_from(["CartPole-v1", "Pendulum-v1", "MiniGrid-LavaGapS5-v0"]), st.integers(1, 3))
def test_each_row_is_the_stock_environment(name, repeat):
    env = make(name, 2, horizon=14)
    stock = [gymnasium.make(name, max_episode_steps=14) for _ in range(2)]
    stock = [FullyObsWrapper(each) for each in stock] if "Grid" in name else stock
    seen = [
        each.reset(seed=int(seed))[0] for each, seed in zip(stock, env.draw_starts(range(2)), strict=True)
    ]
    ends = [(False, False)] * 2
    while not all(map(any, ends)):
        action, rewards = env.spec.actions.sample(2, CPU), [0.0, 0.0]
        outcome = env.step(action, repeat)
        for row in [0, 1] * repeat:
            if not any(ends[row]):
                own = 2 * action[row].numpy() if "Pendulum" in name else int(action[row])
                seen[row], reward, terminated, truncated, _ = stock[row].step(own)
                rewards[row] += reward
                ends[row] = (terminated, truncated and not terminated)
        expected = np.stack([each["image"] if "Grid" in name else each for each in seen])
        np.testing.assert_allclose(env.observe(), expected, atol=1e-5)
        np.testing.assert_allclose(outcome.reward, rewards, atol=1e-5)
        assert list(zip(outcome.terminated.tolist(), outcome.truncated.tolist(), strict=True)) == ends


def test_frames_are_the_stock_picture_and_keywords_arrive():
    env, stock = (
        make("Pendulum-v1", pixels=True, kwargs={"g": 3}),
        gymnasium.make("Pendulum-v1", render_mode="rgb_array"),
    )
    stock.reset(seed=int(env.draw_starts(range(1))))
    expected = np.asarray(Image.fromarray(stock.render()).resize((64, 64), Image.Resampling.BOX), float)
    assert np.abs(env.observe()[0].permute(1, 2, 0).numpy() - expected).mean() < 0.5 < (255 - expected).mean()
    assert env.copies[0].env.unwrapped.g == 3


def test_minigrid_succeeds_only_at_the_goal_and_can_be_seen_in_part():
    env = make("MiniGrid-Empty-5x5-v0", 2, view="partial")
    assert env.spec.observation_shape == (7, 7, 3)
    for action in (2, 2, 1, 2, 2):
        env.step(torch.tensor([action, 0]))
    assert env.succeeded().tolist() == [True, False]


@pytest.mark.parametrize(
    ("sees", "sight", "shape"),
    [
        ("mixed", "vectors", (5,)),
        ("three", "vectors", (3,)),
        ("matrix", "vectors", (2,)),
        ("board", "grids", (3, 5, 1)),
        *[(name, "frames", (3, 64, 64)) for name in ("picture", "planes", "grey")],
    ],
)
def test_observations_become_one_of_three_kinds(sees, sight, shape):
    env = echo(2, sees=sees)
    assert (env.spec.sight, env.spec.observation_shape, env.observe().shape) == (sight, shape, (2, *shape))
    assert env.observe().dtype == (torch.float32 if sight == "vectors" else torch.uint8)
    if sight == "grids":
        assert env.spec.cells == (4,)
        assert np.array_equal(env.observe()[0, ..., 0], env.copies[0].observation + 1)


@pytest.mark.parametrize(
    ("takes", "space", "actions", "expected"),
    [
        ("three", Choices(3), [0, 2], [-1, 1]),
        ("pairs", Choices(6), [0, 5, 3], [[5, 0], [6, 2], [6, 0]]),
        ("switches", Choices(4), [1, 2], [[0, 1], [1, 0]]),
        ("matrix", Actions(2, -1, 1), [[-1.0, 1.0], [0.0, 0.5]], [[[0, 15]], [[0.5, 10]]]),
    ],
)
def test_actions_reach_the_environment_in_its_own_terms(takes, space, actions, expected):
    env = echo(len(actions), takes=takes)
    env.step(torch.tensor(actions))
    assert env.spec.actions == space
    assert [np.asarray(copy.env.unwrapped.taken[0]).tolist() for copy in env.copies] == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("env=gym env.id=CartPol-v1", "Did you mean: `CartPole`"),
        ("env=gym env.id=nowhere:Thing-v0", "No module named 'nowhere'"),
        ("env=gym env.id=CartPole-v1 +env.kwargs.mass=1", "unexpected keyword argument 'mass'"),
        ("env=gym env.id=CartPole-v1 +env.kwargs.render_mode=rgb_array", "use env.pixels=true"),
        ("env=gym env.id=CartPole-v1 agent=cp", "for vectors and discrete actions: agent=planet"),
        ("env=gym env.id=CartPole-v1 agent=oracle", "needs the true dynamics"),
        ("env=gym env.id=CartPole-v1 augment=mirror", "no mirror symmetry"),
        ("env=gym env.id=CartPole-v1 steps=10", "must be at least 11"),
        ("env=gym env.id=MiniGrid-Empty-5x5-v0", "for grids and discrete actions: agent=cp"),
        ("env=gym env.id=MiniGrid-Empty-5x5-v0 agent=cp planner=cem", "no model of whole sequences"),
        (
            f"{ECHO} agent=cp +env.kwargs={{sees:picture,takes:vector}}",
            "frames and continuous actions: agent=planet",
        ),
        (f"{ECHO} agent=dyna +env.kwargs.sees=picture", "agent=planet, cp, up, wm_cp, ddqn, noset"),
        (f"{ECHO} +env.kwargs.sees=list", "valid choice is env.pixels=true"),
        (f"{ECHO} +env.kwargs.takes=unbounded", "have no bounds"),
        (f"{ECHO} +env.kwargs.takes=mixed", "neither bounded numbers nor"),
        (f"{ECHO} env.pixels=true", "no render mode rgb_array"),
    ],
)
def test_what_cannot_work_is_refused_with_what_can(command, message):
    with pytest.raises(UserError, match=message):
        parts(command)


SMALL = "agent.updates=4 agent.batch_size=2 agent.chunk_length=4 agent.seed_steps=12 steps=40 fast=false"
FEW = "agent.warm_up=16 agent.update_every=4 agent.exploration.explorers=4 steps=40 agent.value.batch_size=2"


@pytest.mark.parametrize(
    "command",
    [
        f"{SMALL} +env.kwargs={{sees:grey,takes:pairs}} env.resolution=16 augment=translate",
        f"agent=cp {FEW} +env.kwargs.sees=picture env.resolution=20 fast=false agent.model.batch_size=2 "
        "augment=shift",
        f"agent=ddqn {FEW} +env.kwargs={{sees:board,reward:-1.0}} agent.returns=[-10,0] fast=false",
    ],
)
def test_agents_keep_their_contract_on_other_spaces(command):
    passed = []
    check(config(f"{ECHO} {command}"), passed.append)
    assert "resumed" in passed[-1]


def test_planet_learns_what_ends_an_episode(tmp_path):
    """Random actions keep the pole up for about 22 steps."""
    command = (
        "env=gym env.id=CartPole-v1 env.horizon=60 steps=1000 agent.updates=150 agent.value.enabled=false"
    )
    run = execute(f"{command} eval.episodes=6 eval.validation_episodes=1 planner.horizon=8", tmp_path)
    assert run.score > 45
    assert (tmp_path / "episode.gif").exists()


def test_keywords_tell_conditions_apart_and_evaluation_keeps_those_that_it_does_not_change():
    plain, lunar = requests("env=gym env.id=Pendulum-v1", "env=gym env.id=Pendulum-v1 +env.kwargs.g=1.6")
    (name,) = Conditions({}).name_all([lunar])
    stored = {name: condition_of(lunar.config.model_dump())}
    assert [each == name for each in Conditions(stored).name_all([plain, lunar])] == [False, True]
    (trial,) = parts(f"{ECHO} agent=random +env.kwargs.sees=board +eval.env.kwargs.reward=2").trials
    assert trial.env.settings.kwargs == {"sees": "board", "reward": 2}


def test_a_registering_module_is_part_of_the_runs_code_and_a_library_is_not():
    modules = preflight.check(config(f"{ECHO} agent=random")).code.modules
    assert "gym_toys" in modules
    assert not any(name.startswith("gymnasium") for name in modules)


@given(st.lists(st.floats(-2, 3, width=32), min_size=1, max_size=30))
def test_scaled_rewards_add_up_to_the_scaled_return(rewards):
    ends = torch.arange(len(rewards)) == len(rewards) - 1
    scaled, discounts = (
        ReturnRange(-20, 30, 0.9, 1).rescaled(torch.tensor(rewards), ends),
        0.9 ** np.arange(len(ends)),
    )
    assert discounts @ scaled.numpy() == pytest.approx((discounts @ rewards + 20) / 50, abs=1e-5)
    assert scaled.min() > -1e-6


def test_returns_that_would_be_clipped_stop_the_run_with_a_range_that_fits():
    returns, no = ReturnRange(0, 1, 0.9, 1), torch.tensor([False])
    returns.scaled(Outcome(torch.ones(1), ~no, no, torch.ones(1)))
    returns.scaled(Outcome(torch.ones(1), no, no, torch.ones(1)))
    with pytest.raises(Unsuited, match=r"'agent.returns=\[0,10\]'"):
        returns.scaled(Outcome(torch.ones(1), no, no, torch.ones(1)))
