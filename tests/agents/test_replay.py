"""What the loop stores, read back from an environment whose frames count."""

import pytest
import torch
from helpers import CPU, config
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Counting, CountingSettings

from worldsweep.agents.base import Compute
from worldsweep.runner.parts import Parts
from worldsweep.runner.training import Training

BASE = config(
    "env=counting recipe=smoke agent.data=random agent.chunk_length=3 agent.updates=1 agent.ends=false"
)


def gathered(steps, repeat, shortest=12, **changes):
    agent_settings, env_settings = (
        BASE.agent | {"action_repeat": repeat, **changes},
        BASE.env | {"shortest": shortest},
    )
    built = Parts(
        BASE.model_copy(update={"steps": steps, "agent": agent_settings, "env": env_settings}), Compute(CPU)
    )
    training = Training(built.agent, built.training_env(built.agent.explorers, 0), steps)
    while not training.finished:
        training.advance()
    return training


def stored_episodes(training):
    ring = training.agent.replay.ring
    stored = ring[torch.arange(len(ring))]
    return stored["observations"].tensor_split(stored["is_first"].nonzero()[1:, 0])


@given(
    st.integers(24, 100),
    st.integers(1, 3),
    st.sampled_from([0, 6, 12]),
    st.sampled_from(["random", "collect"]),
    st.integers(1, 15),
    st.sampled_from([31, 40, 10**6]),
)
def test_chunks_stay_in_one_episode_with_actions_and_rewards_in_step(
    steps, repeat, shortest, data, round_steps, capacity
):
    replay = gathered(
        steps, repeat, shortest, data=data, round_steps=round_steps, seed_episodes=2, capacity=capacity
    ).agent.replay
    frames, actions, rewards, *_ = replay.sample(200)
    tag, step, shown_action = frames[..., 0, 0].float().unbind(-1)
    taken = step[1:] - step[:-1]
    assert (tag == tag[0]).all()
    assert ((taken >= 1) & (taken <= repeat)).all()
    assert torch.equal(shown_action[1:], (actions[1:, :, 0] * 255).floor())
    expected = taken * ((step[:-1] + 1 + step[1:]) / 2 + actions[1:, :, 0])
    torch.testing.assert_close(rewards[1:], expected)


@settings(max_examples=12)
@given(st.integers(30, 100), st.sampled_from([0, 12]), st.integers(1, 15))
def test_chunks_that_span_episodes_mark_each_start_and_end_and_miss_no_step(steps, shortest, round_steps):
    changes = {"ends": True, "data": "collect", "round_steps": round_steps, "chunk_length": 8}
    replay = gathered(steps, 1, shortest, seed_episodes=1, **changes).agent.replay
    frames, actions, rewards, first, terminal, _ = replay.sample(100)
    step = frames[..., 1, 0, 0].float()
    assert torch.equal(first, step == 0)
    assert ((step[1:] == step[:-1] + 1) | first[1:]).all()
    assert (first[1:] | ~terminal[:-1]).all()
    assert (terminal[:-1] | ~first[1:] | (step[:-1] == 12)).all()
    torch.testing.assert_close(rewards, step + actions[..., 0])
    # Every frame after the first chunk's is the last of exactly one.
    stored = replay.ring.columns["is_first"]
    waiting = [~is_first for *_, is_first, _ in replay.pending[0][7:]]
    assert (~torch.cat([stored[:7], stored[replay.starts + 7]])).sum() + sum(waiting) == steps
    assert len(waiting) <= round_steps


def test_a_truncated_episode_keeps_its_own_last_frame():
    episodes = stored_episodes(gathered(12 * 53, 2))  # 53 is prime, so one explorer resets
    assert len(episodes) == 53
    for episode in episodes:
        assert episode[:, 1, 0, 0].tolist() == [0, 2, 4, 6, 8, 10, 12]
        assert episode[:, 0].unique().numel() == 1


@pytest.mark.parametrize("round_steps", [1, 5, 12])
def test_every_chunk_is_drawn_about_equally_often(round_steps):
    frames = gathered(24, 1, data="collect", round_steps=round_steps).agent.replay.sample(22_000).observations
    _, counts = frames[0, :, :2, 0, 0].unique(dim=0, return_counts=True)
    assert len(counts) == 2 * 11
    assert 850 < counts.min() <= counts.max() < 1150


@given(st.integers(24, 100), st.integers(1, 4))
def test_repeats_count_towards_the_budget_which_is_spent_exactly(steps, repeat):
    training = gathered(steps, repeat, chunk_length=2)
    lengths = [int(episode[-1, 1, 0, 0]) for episode in stored_episodes(training)]
    assert sum(lengths) == training.step == steps


def test_rows_that_have_ended_stand_still():
    env = Counting(CountingSettings(shortest=0), 40, (1, 0), CPU)
    env.reset()
    outcome = env.step(torch.zeros(40, 1), 20, torch.arange(40) > 0)
    ends = env.state[:, 3].long()
    assert outcome.steps.tolist() == [0, *ends[1:].clamp(max=12).tolist()]
    assert torch.equal(outcome.terminated[1:], ends[1:] <= 12)
    assert torch.equal(outcome.truncated[1:], ends[1:] > 12)
    assert torch.equal(outcome.reward, (outcome.steps * (outcome.steps + 1) / 2).double())


@settings(max_examples=6)
@given(st.integers(30, 60), st.sampled_from([0.0, 0.5]))
def test_a_full_replay_drops_its_oldest_chunks_and_comes_back_from_its_pieces(capacity, balance):
    whole, full = (gathered(12 * 7, 1, data="collect", capacity=each).agent for each in (10**6, capacity))
    restored = gathered(12, 1, data="collect", capacity=capacity).agent
    for piece in full.experience().values():
        restored.load_piece(piece)
    ring = whole.replay.ring
    newest = ring[torch.arange(len(ring) - capacity, len(ring))]
    expected = newest["observations"][newest["starts_chunk"], :2, 0, 0].unique(dim=0)
    for agent in (full, restored):
        assert agent.replay.sample(2000, balance).observations[0, :, :2, 0, 0].unique(dim=0).equal(expected)
