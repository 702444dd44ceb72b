from itertools import takewhile

import pytest
import torch
from helpers import CPU, config, execute, metrics, parts, start
from torch.distributions import Normal, kl_divergence

from worldsweep.agents.common.distributions import Gaussian, balanced_kl
from worldsweep.agents.common.replay import Batch, SequenceReplay
from worldsweep.envs.pendulum import render
from worldsweep.runner.loop import Interrupted


def chunks(resolution, time=4, batch=3):
    frames = render(torch.rand(time * batch) * 6, resolution).unflatten(0, (time, batch))
    return frames, torch.randn(time, batch, 1), -10 * torch.rand(time, batch)


def as_batch(frames, actions, rewards):
    return Batch(frames, actions, rewards, *[torch.zeros_like(rewards, dtype=torch.bool)] * 2)


def test_free_nats_floor_each_step_after_summing_over_latents():
    # Unit variances, so each latent's KL is mean² / 2. The four steps have 0, 4, 8 and 1 nats.
    mean = torch.tensor([[[0.0, 0.0], [2.0, 2.0]], [[4.0, 0.0], [1.0, 1.0]]], requires_grad=True)
    model = parts("env.resolution=16 fast=false agent.loss.free_nats=3").agent.model
    ones, states = torch.ones(2, 2, 2), torch.zeros(2, 2, model.rssm.state_size)
    model.rssm.observe = lambda *_: (states, Gaussian(mean, ones))
    model.rssm.prior = lambda _: Gaussian(0 * ones, ones)
    batch = as_batch(*chunks(16, 2, 2))
    loss = model.losses(batch, model.sample_noise(batch), torch.zeros(()))["loss/kl"]
    assert loss.item() == pytest.approx((3 + 4 + 8 + 3) / 4)
    loss.backward()
    assert mean.grad.any(-1).tolist() == [[False, True], [True, False]]


def test_the_kl_is_torchs_and_the_posterior_gets_its_share_of_the_gradient():
    leaves = [(torch.rand(5, 3, 4) + 0.1).requires_grad_() for _ in range(4)]
    ours = balanced_kl(Gaussian(*leaves[:2]), Gaussian(*leaves[2:]), 0.2).mean()
    theirs = kl_divergence(Normal(*leaves[:2]), Normal(*leaves[2:])).sum(-1).mean()
    torch.testing.assert_close(ours, theirs)
    expected = [
        share * grad
        for share, grad in zip([0.2, 0.2, 1, 1], torch.autograd.grad(theirs, leaves), strict=True)
    ]
    torch.testing.assert_close(list(torch.autograd.grad(ours, leaves)), expected)


@pytest.mark.parametrize(
    ("resolution", "augment"), [(size, name) for size in (32, 64) for name in ("none", "translate")]
)
def test_the_papers_networks_have_its_shapes(resolution, augment):
    agent = parts(f"recipe=paper env.resolution={resolution} augment={augment}").agent
    model, canvas = (
        agent.model,
        agent.context.augmentation.for_acting(torch.zeros(1, 3, resolution, resolution)),
    )
    features = torch.nn.Sequential(
        *takewhile(lambda each: type(each) is not torch.nn.Flatten, model.encoder)
    )(canvas)
    assert features.shape[1:] == ({32: 64, 64: 256}[resolution], 2, 2)
    assert model.encoder(canvas).shape == (1, {32: 256, 64: 1024}[resolution])
    assert model.rssm.initial_state(1).shape == (1, {32: 32 + 16, 64: 200 + 30}[resolution])
    assert model.decode(model.rssm.initial_state(1)).shape == (1, 3, resolution, resolution)


def test_five_bit_frames_are_dequantised_and_centred():
    preprocess = parts("recipe=paper env.resolution=32 fast=false").agent.model.preprocess
    frames = torch.tensor([0, 7, 8, 255], dtype=torch.uint8).repeat(5001, 1)
    pixels = preprocess.to_pixels(frames, preprocess.sample_noise(frames))
    torch.testing.assert_close(pixels.mean(0), preprocess.to_pixels(frames[0]), atol=5e-4, rtol=0)
    lowest = torch.tensor([0, 0, 1, 31]) / 32 - 0.5
    torch.testing.assert_close(pixels.amin(0), lowest, atol=1e-3, rtol=0)
    torch.testing.assert_close(pixels.amax(0), lowest + 1 / 32, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "command", ["env.resolution=64", "env.resolution=35", "env.resolution=32 recipe=paper"]
)
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_the_fast_path_agrees_with_the_plain_one(command, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr("worldsweep.agents.fast.vision.CACHED_PIXELS", 20_000)
    monkeypatch.setattr("worldsweep.agents.fast.planet.CACHED_STATES", 200)
    plain, fast = parts(f"{command} fast=false").agent.model, parts(command, bfloat16=bfloat16).agent.model
    fast.load_state_dict(plain.state_dict())
    batch, plans = as_batch(*chunks(int(command[15:17]))), torch.randn(5, 8, 1)
    found = []
    for model in (plain, fast):
        torch.manual_seed(1)
        losses = model.losses(batch, model.sample_noise(batch), torch.zeros(()))
        gradients = torch.cat(
            [each.flatten() for each in torch.autograd.grad(losses["loss"], model.parameters())]
        )
        model.settings = model.settings.model_copy(update={"sample_beliefs": False})
        with torch.no_grad():
            found.append([*losses.values(), gradients, model.imagine(model.rssm.initial_state(8), plans)[1]])
    for expected, got in zip(*found, strict=True):
        assert (got - expected).norm() <= tolerance * expected.norm()


def test_filtering_step_by_step_is_filtering_at_once_and_rows_do_not_mix():
    model, (frames, actions, _) = parts("env.resolution=32").agent.model, chunks(32)
    together, state = (
        model.observe(model.rssm.initial_state(3), actions, model.embed(frames)),
        model.rssm.initial_state(1),
    )
    for time in range(4):
        state = model.observe(state, actions[time, None, 1:2], model.embed(frames[time, None, 1:2]))[0]
        torch.testing.assert_close(state[0], together[time, 1], atol=1e-5, rtol=0)


def test_hafners_loop_alternates_and_the_thesis_gathers_first():
    hafner = parts(
        "recipe=paper env.resolution=32 agent.data=collect steps=1600 agent.updates=400 agent.final_share=0.2"
    ).agent
    assert (hafner.settings.chunk_length, hafner.explorers) == (50, 1)
    due = [hafner.updates_due(step) for step in (999, 1000, 1199, 1200, 1400, 1599, 1600)]
    assert due == [0, 200, 200, 240, 280, 280, 400]
    thesis = parts("recipe=paper env.resolution=32").agent
    assert [thesis.updates_due(step) for step in (199_999, 200_000)] == [0, 10_000]


def test_noisy_actions_stay_in_bounds_and_a_learner_sees_only_frames():
    agent = parts("recipe=smoke env.resolution=32 agent.action_noise=100").agent
    assert agent.context.truth is None
    agent.steps_stored = 200
    actions = torch.cat([agent.explore(chunks(32)[0][0, :1], torch.tensor([False])) for _ in range(20)])
    assert (actions.min(), actions.max()) == (-2, 2)


@pytest.mark.parametrize("data", ["random", "collect"])
def test_the_papers_recipe_runs(data, tmp_path):
    execute(
        f"recipe=paper env.resolution=32 augment=mirror_translate agent.data={data} "
        "agent.seed_episodes=1 steps=400 "
        "agent.updates=6 agent.batch_size=1 log_every=1 planner.iterations=1 "
        "planner.horizon=1 eval.episodes=1",
        tmp_path,
    )
    losses = [row["loss/pixels"] for row in metrics(tmp_path) if "loss" in row]
    assert len(losses) == 6
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balanced_sampling_favours_a_rare_level_of_reward(balance, share):
    replay = SequenceReplay(parts("env.resolution=16").agent.context.spec, 1, 4, 4, 40, 8, CPU)
    frames, actions, _ = (column[:, 0] for column in chunks(16, batch=1))
    for reward in [-8.0] * 9 + [-1.0]:
        replay.add_stretch(as_batch(frames, actions, torch.full([4], reward)))
        replay.sample(1, balance)  # which must not fix the weights
    assert replay.sample(4000, balance).rewards.eq(-1).float().mean() == pytest.approx(share, abs=0.035)


def test_the_tuned_recipe_learns_to_swing_up_from_pixels(tmp_path, device):
    execute("env.resolution=32 eval.every=0 eval.episodes=20 seed=11", tmp_path, device)
    assert metrics(tmp_path)[-1]["test/train/return"] > -250  # random scores about -1230


@pytest.mark.parametrize("shared", [True, False])
def test_with_shared_noise_the_same_plan_scores_the_same_within_an_episode(shared):
    agent = parts(f"recipe=paper env.resolution=32 planner.candidates=10 planner.shared_noise={shared}").agent
    with torch.no_grad():
        scores = agent.controller.imagine(agent.model.rssm.initial_state(30)[:, None], torch.ones(4, 30, 1))
    assert len(scores.round(decimals=5).unique()) == (3 if shared else 30)


def test_the_mirror_gap_is_nothing_for_a_model_blind_to_left_and_right(tmp_path):
    run = execute("recipe=smoke env.resolution=16 agent.updates=1 eval.episodes=1", tmp_path)
    assert metrics(tmp_path)[-1]["test/train/model/mirror_gap"] > 1e-5
    agent, (frames, actions, _) = run.parts.agent, chunks(16)
    assert (
        agent.model_metrics(lambda: (frames.minimum(frames.flip(-1)), 0 * actions[1:]))["mirror_gap"]
        .eq(0)
        .all()
    )
    with torch.no_grad():  # a model that predicts the action itself, whose mirror image is its negative
        agent.expected_rewards = lambda frames, actions: actions[..., 0]
        gaps = agent.model_metrics(lambda: (frames, actions[1:]))["mirror_gap"]
    torch.testing.assert_close(gaps, 2 * actions[1:].abs().flatten() / agent.action_repeat)


@pytest.mark.cuda
def test_a_run_moves_between_gpu_and_cpu(tmp_path):
    composed = config("recipe=smoke augment=mirror_translate")
    for device, stop in [(torch.device("cuda", 0), 0.2), (CPU, 0.6)]:

        def pause(share, stop=stop):
            if share > stop:
                raise Interrupted

        with pytest.raises(Interrupted):
            start(composed, tmp_path, device).execute(pause)
    run = start(composed, tmp_path, torch.device("cuda", 0))
    run.execute(lambda _: None)
    assert run.training.agent.replay.ring.columns["observations"].is_cuda
    assert [row["update"] for row in metrics(tmp_path) if "loss" in row] == [5, 10, 15, 20]
