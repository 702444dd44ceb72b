import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import CPU
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from worldsweep.envs.pendulum import Pendulum, PendulumSettings, render


def pendulum(rows, stream=(1, 0)):
    env = Pendulum(PendulumSettings(resolution=32), rows, stream, CPU)
    env.reset()
    return env


def test_whole_episodes_follow_gymnasium_up_to_the_speed_limit():
    ours, random = pendulum(8), np.random.default_rng(0)
    theirs = [gymnasium.make("Pendulum-v1") for _ in range(8)]
    for env, state in zip(theirs, ours.state, strict=True):
        env.reset()
        env.unwrapped.state = state.numpy().copy()
    fastest = 0
    for _ in range(200):
        actions = random.uniform(-3, 3, (8, 1)).astype(np.float32)  # past the bounds too
        actions[:3] = 2 * ours.state[:3, 1:].sign()  # pump energy in
        outcome = ours.step(torch.from_numpy(actions))
        for row, env in enumerate(theirs):
            _, reward, terminated, truncated, _ = env.step(actions[row])
            np.testing.assert_allclose(ours.state[row], env.unwrapped.state, atol=1e-5, rtol=0)
            assert outcome.reward[row].item() == pytest.approx(reward, abs=1e-5)
            assert (outcome.terminated[row], outcome.truncated[row]) == (terminated, truncated)
        fastest = max(fastest, ours.state[:, 1].abs().max())
    assert fastest == 8
    assert outcome.truncated.all()


@pytest.mark.parametrize("resolution", [32, 64, 97])
def test_frames_match_the_downscaled_stock_render(resolution, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    stock = gymnasium.make("Pendulum-v1", render_mode="rgb_array")
    stock.reset()
    for angle in np.linspace(-math.pi, math.pi, 13) + 0.1:
        stock.unwrapped.state = np.array([angle, 0.0])
        small = Image.fromarray(stock.render()).resize((resolution, resolution), Image.Resampling.BOX)
        expected = np.asarray(small, dtype=float)
        frame = render(torch.tensor([angle]), resolution)[0].permute(1, 2, 0).numpy()
        # Against the ink, not the whole frame: a blank frame would be right nearly everywhere.
        assert np.abs(frame - expected).sum() < 0.12 * (255 - expected).sum()


@given(st.floats(-50, 50), st.floats(-8, 8), st.floats(-2, 2, width=32), st.integers(16, 100))
def test_the_declared_mirror_is_exact(angle, speed, torque, resolution):
    (mirror,) = pendulum(1).spec.mirrors
    state, action = torch.tensor([[angle, speed]], dtype=torch.float64), torch.tensor([[torque]])
    assert torch.equal(render(-state[:, 0], resolution), mirror.observation(render(state[:, 0], resolution)))
    following, reward, _ = Pendulum.transition(state, action)
    mirrored, mirrored_reward, _ = Pendulum.transition(-state, mirror.action(action))
    torch.testing.assert_close(mirrored, -following)
    torch.testing.assert_close(mirrored_reward, reward)


def test_starts_are_uniform_and_depend_only_on_stream_and_number():
    many = pendulum(2000).state
    assert stats.kstest(many[:, 0], stats.uniform(-math.pi, 2 * math.pi).cdf).pvalue > 0.01
    assert stats.kstest(many[:, 1], stats.uniform(-1, 2).cdf).pvalue > 0.01
    few = pendulum(2)
    few.reset(torch.tensor([False, True]))
    assert torch.equal(few.state, many[[0, 2]])
    assert not torch.equal(pendulum(2, (2, 0)).state, many[:2])


def test_a_repeat_is_that_many_steps_and_stops_at_the_horizon():
    once, repeated, action = pendulum(2), pendulum(2), torch.tensor([[1.0], [-0.5]])
    total = sum(once.step(action).reward for _ in range(200))
    outcomes = [repeated.step(action, 3) for _ in range(67)]
    assert [outcome.steps[0] for outcome in outcomes] == [3] * 66 + [2]
    assert torch.equal(once.state, repeated.state)
    torch.testing.assert_close(sum(outcome.reward for outcome in outcomes), total)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # as for Pendulum-v1
def test_the_registered_environment_is_pendulum_v1_with_frames():
    ours, theirs = gymnasium.make("worldsweep/PixelPendulum-v0"), gymnasium.make("Pendulum-v1")
    check_env(ours.unwrapped)
    ours.reset(seed=5), theirs.reset(seed=5)
    for _ in range(200):
        action = theirs.action_space.sample()
        (frame, *got, _), (_, *expected, _) = ours.step(action), theirs.step(action)
        assert got == pytest.approx(expected, abs=1e-5)
    assert frame.shape == (64, 64, 3)
    assert got[2]
