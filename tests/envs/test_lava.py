import itertools

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import CPU, parts
from hypothesis import given
from hypothesis import strategies as st
from minigrid.wrappers import FullyObsWrapper
from pydantic import ValidationError

from worldsweep.envs.lava.batched import OOD_DIFFICULTIES, Lava, LavaSettings
from worldsweep.envs.lava.rules import AGENT, DISCOUNT, GOAL, KEY, LAVA

VARIANTS = {
    "Lava": {},
    "LavaTurnForward": {"turn_and_forward": True},
    "LavaKey": {"turn_and_forward": True, "key": True},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS)


def worlds(rows, variant="Lava", stream=(1, 0), **settings):
    env = Lava(LavaSettings(**VARIANTS[variant], **settings), rows, stream, CPU)
    env.reset()
    return env


def wandering(env):
    """Actions that reach every kind of event."""
    best = env.exact_values(env.state).argmax(1)
    return best.where(torch.rand(env.rows) < 0.6, env.spec.actions.sample(env.rows, CPU))


def solve(env):
    active = torch.ones(env.rows, dtype=torch.bool)
    returns = torch.zeros(env.rows, dtype=torch.float64)
    while active.any():
        action = torch.zeros(env.rows, dtype=torch.long)
        action[active] = env.exact_values(env.state[active]).argmax(1)
        outcome = env.step(action, 1, active)
        returns += outcome.reward
        active = active & ~(outcome.terminated | outcome.truncated)
    return returns


@each_variant
@pytest.mark.parametrize("settings", [{}, {"transposed": True, "difficulty": 0.55, "distraction": True}])
def test_the_oracle_solves_10000_of_10000(variant, settings):
    env = worlds(10_000, variant, **settings)
    assert solve(env).eq(1).all()
    assert env.succeeded().all()


@given(
    st.integers(3, 14), st.integers(3, 14), st.floats(0, 1), st.booleans(), st.sampled_from(list(VARIANTS))
)
def test_any_settings_are_refused_or_give_solvable_worlds(width, height, difficulty, transposed, variant):
    lanes, between = (width, height - 2) if transposed else (height, width - 2)
    settings = {"size": width, "height": height, "difficulty": difficulty, "transposed": transposed}
    if difficulty > 1 - 1 / lanes - 0.05:
        with pytest.raises(ValidationError, match="no room for a path"):
            worlds(1, variant, **settings)
        return
    env = worlds(20, variant, **settings)
    assert env.observe().shape == (20, width, height, 3)
    lava = (env.state[..., 0] == LAVA).sum((1, 2))
    assert (lava >= int((difficulty - 0.05) * lanes * between)).all()
    assert (lava <= (difficulty + 0.05) * lanes * between).all()
    assert solve(env).eq(1).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_start_and_goal_are_on_opposite_edges_that_have_no_lava(transposed):
    objects = worlds(500, size=9, height=6, transposed=transposed).state[..., 0]
    objects = objects.mT if transposed else objects
    starts, goals = ((objects == kind).nonzero()[:, 1] for kind in (AGENT, GOAL))
    assert set(starts.tolist()) == {0, objects.shape[1] - 1}
    assert (starts + goals == objects.shape[1] - 1).all()
    assert not (objects[:, [0, -1]] == LAVA).any()


@pytest.mark.parametrize("size", [4, 6, 8])
def test_no_ood_start_occurs_in_training(size):
    """Lava and the goal never move, so a layout that training never has settles it for every step."""

    def layouts(env):
        objects = env.state[..., 0].numpy()
        return {each.tobytes() for each in objects * np.isin(objects, (LAVA, GOAL))}

    trained = layouts(worlds(50_000, size=size))
    for difficulty in OOD_DIFFICULTIES:
        assert not trained & layouts(worlds(5000, size=size, difficulty=difficulty, transposed=True))


def test_a_world_depends_on_its_stream_and_number_alone():
    together, singly = worlds(6, distraction=True), worlds(1, distraction=True)
    for expected in together.observe():
        assert torch.equal(singly.observe()[0], expected)
        singly.reset()
    assert not torch.equal(worlds(6, stream=(2, 0)).state, together.state)
    assert len(worlds(6, world=3).state.unique(dim=0)) == 1


@each_variant
def test_exact_values_are_those_of_value_iteration(variant):
    for start in worlds(4, variant, size=5, height=4).state:
        env, states, edges = worlds(1, variant, size=5, height=4), [start], []
        actions, numbers = torch.arange(env.spec.actions.count), {start.numpy().tobytes(): 0}
        for state in states:
            edges.append([])
            results = env.transition(state.expand(len(actions), -1, -1, -1), actions)
            for following, reward, ends in zip(*results, strict=True):
                if not ends and numbers.setdefault(following.numpy().tobytes(), len(states)) == len(states):
                    states.append(following)
                edges[-1].append((float(reward), -1 if ends else numbers[following.numpy().tobytes()]))
        rewards, children = np.array(edges).transpose(2, 0, 1)
        q = np.zeros_like(rewards)
        for _ in states:
            q = rewards + DISCOUNT * np.append(q.max(1), 0)[children.astype(int)]
        np.testing.assert_allclose(env.exact_values(torch.stack(states)), q)


def test_running_out_of_time_is_not_termination():
    env = worlds(3, size=4, height=5)
    outcomes = [env.step(torch.zeros(3, dtype=torch.long)) for _ in range(4 * 4 * 5)]
    assert [bool(each.truncated.all()) for each in outcomes] == [False] * 79 + [True]
    assert not any(each.terminated.any() for each in outcomes)
    assert not env.succeeded().any()


@each_variant
@pytest.mark.parametrize(
    "settings", [{"size": 7, "height": 4, "slip": 0.2}, {"size": 3, "distraction": True, "transposed": True}]
)
def test_minigrid_agrees_step_for_step(variant, settings):
    theirs, events = gymnasium.make(f"worldsweep/{variant}-v0", **settings).unwrapped, set()
    for seed in range(25):
        observation = theirs.reset(seed=seed)[0]
        ours, ended = worlds(1, variant, theirs.stream, **settings), False
        while not ended:
            action = wandering(ours) if seed else torch.tensor([1])
            observation, *result, _ = theirs.step(int(action))
            assert result == [part.item() for part in ours.step(action)[:3]]
            np.testing.assert_array_equal(observation["image"], ours.observe()[0])
            np.testing.assert_array_equal(FullyObsWrapper(theirs).observation({})["image"], ours.state[0])
            events.add(tuple(result))
            ended = result[1] or result[2]
    assert (0.5 if variant == "LavaKey" else 1, True, False) in events
    assert settings["size"] == 3 or (0, True, False) in events


@each_variant
def test_the_registered_worlds_pass_gymnasiums_check_and_render(variant, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gymnasium.make(f"worldsweep/{variant}-v0", render_mode="rgb_array", size=6, height=5).unwrapped
    check_env(env)
    env.reset(seed=0)
    ours = worlds(1, variant, env.stream, size=6, height=5)
    np.testing.assert_array_equal(env.render(), ours.picture(ours.state)[0].permute(1, 2, 0))


@each_variant
def test_a_mirrored_transition_is_a_true_one(variant):
    env = worlds(300, variant, size=7, height=5)
    for _, mirror in itertools.product(range(8), env.spec.mirrors):
        before, action = env.state, wandering(env)
        outcome = env.step(action)
        following, reward, ends = env.transition(mirror.observation(before), mirror.action(action))
        assert torch.equal(following, mirror.observation(env.state))
        assert torch.equal(reward, outcome.reward)
        assert torch.equal(ends, outcome.terminated)
        env.reset(outcome.terminated)


def test_mirroring_gives_four_views_and_never_a_transposed_one():
    start = worlds(1).state
    augment = parts("agent=ddqn augment=mirror").agent.context.augmentation
    views = (
        augment(start.expand(1, 200, -1, -1, -1), torch.zeros(1, 200, dtype=torch.long))
        .inputs[0]
        .unique(dim=0)
    )
    assert len(views) == 4
    assert (views[:, [0, -1], :, 0] == GOAL).sum() == 4


def test_the_goal_is_inert_without_the_key():
    env = worlds(1, "LavaKey", size=3)
    env.state = torch.tensor([[AGENT, GOAL, 1], [KEY, 1, 1], [1, 1, 1]], dtype=torch.uint8)[None, ..., None]
    env.state = torch.nn.functional.pad(env.state, (0, 2))
    # Down on to the goal, back, right to the key, back, and down again.
    outcomes = [env.step(torch.tensor([action])) for action in (2, 3, 2, 3, 0)]
    assert [each.reward.item() for each in outcomes] == [0, 0, 0.5, 0, 0.5]
    assert [each.terminated.item() for each in outcomes] == [False] * 4 + [True]
