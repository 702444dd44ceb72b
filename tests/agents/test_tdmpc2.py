"""TD-MPC2 against its authors' figures and against plain loops, with the faults that its ports have had."""

import numpy as np
import pytest
import torch
from helpers import NEEDS_DMC, config, metrics, parts, requests, start
from hypothesis import given
from hypothesis import strategies as st

from worldsweep.agents.common.distributions import SymlogTwoHot, symlog, two_hot
from worldsweep.agents.common.optimiser import Optimiser
from worldsweep.agents.common.returns import PercentileScale
from worldsweep.agents.tdmpc2.agent import Imagination
from worldsweep.runner.training import Training
from worldsweep.store.errors import UserError

WALKER = "agent=tdmpc2 env=dmc env.task=walker-walk"
SMOKE = "agent=tdmpc2 recipe=smoke fast=false"
SIZE_1 = "agent.networks.width=384 agent.networks.latent=128 agent.networks.q_heads=2"


def gathered(command):
    """An agent with a full replay, whose heads no longer give zero."""
    built = parts(command)
    training = Training(agent := built.agent, built.training_env(1, 0), agent.context.steps)
    while training.acts_next:
        training.act()
    for each in agent.modules.parameters():
        each.data += 0.1 * torch.randn_like(each)
    return agent


@NEEDS_DMC
@pytest.mark.parametrize(("size", "count"), [("", 4_960_618), (SIZE_1, 1_214_651)])
def test_the_papers_recipe_has_the_authors_parameters_and_schedule(size, count):
    agent = parts(f"{WALKER} recipe=paper fast=false {size}").agent
    assert sum(each.numel() for each in agent.modules.parameters() if each.requires_grad) == count
    assert agent.discount == pytest.approx(0.99)
    assert [agent.updates_due(step) for step in (4998, 5000, 100_000)] == [0, 2500, 50_000]
    for head in (*agent.model.q_heads, *agent.model.target_q_heads):
        assert head.first.weight.std().item() == pytest.approx(0.02, rel=0.05)
        assert not head.rest[-1].weight.any()


def test_the_losses_are_those_of_a_plain_loop(monkeypatch):
    agent = gathered(f"{SMOKE} env=gym env.id=InvertedPendulum-v5 agent.discount=0.9")
    model, prior, batch = agent.model, agent.prior, agent.data.sample()
    batch.is_terminal[-1, 0] = True
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)

    def cross_entropy(predicted, values):  # less the target's own entropy
        target = two_hot((symlog(values) + 10) / 20, 41)
        return (target.xlogy(target) - target * predicted.log_softmax(-1)).sum(-1).mean()

    latent, due = model.encode(batch.observations[0]), 0
    for t in range(3):
        action, reward, ended = batch.actions[t + 1], batch.rewards[t + 1], batch.is_terminal[t + 1].float()
        encoded = model.encode(batch.observations[t + 1]).detach()
        next_value = torch.minimum(*model.q(encoded, prior.mode(encoded), target=True).mean())
        target = (reward + 0.9 * (1 - ended) * next_value).detach()
        value = sum(cross_entropy(each, target) for each in model.q(latent, action).logits) / 2
        heads = cross_entropy(model.reward(latent, action).logits, reward) + value
        latent = model.step(latent, action)
        due += 0.5**t * (20 * (latent - encoded).square().mean() + 0.1 * heads) / 3
        due += (
            torch.nn.functional.binary_cross_entropy(model.termination_head(latent)[:, 0].sigmoid(), ended)
            / 3
        )
    found = agent.model_losses(batch, torch.zeros(()))["loss"]
    trained = [each for each in model.parameters() if each.requires_grad]
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, trained)) for loss in (found, due)))


@NEEDS_DMC
def test_the_entropy_is_taken_before_squashing_and_scaled_by_the_actions_size():
    prior, latents = parts(f"{WALKER} {SMOKE}").agent.prior, torch.rand(5, 16)
    prior.layers[-1].bias.data[6:] = 0.5
    mean, spread = prior.layers(latents).chunk(2, -1)
    normal = torch.distributions.Normal(mean, (-10 + 6 * (spread.tanh() + 1)).exp())
    actions, entropy = prior(latents)
    torch.testing.assert_close(entropy, -6 * normal.log_prob(actions.atanh()).sum(-1), rtol=1e-3, atol=1e-2)


@given(st.floats(-20_000, 20_000))
def test_a_value_comes_back_from_its_two_bins(value):
    logits = two_hot((symlog(torch.tensor(value)) + 10) / 20, 101).log()
    assert SymlogTwoHot(logits, 10).mean().item() == pytest.approx(value, rel=1e-3, abs=1e-4)


@given(st.lists(st.floats(-100, 100), min_size=2, max_size=50))
def test_the_scale_follows_numpys_percentiles(values):
    spread = max(1, np.ptp(np.percentile(values, [5, 95])))
    assert PercentileScale().update(torch.tensor(values)).item() == pytest.approx(
        0.99 + 0.01 * spread, rel=1e-5
    )


def test_the_encoders_share_of_the_learning_rate_is_adams_with_two_groups():
    ours, theirs = ([torch.ones(3, requires_grad=True) for _ in range(2)] for _ in range(2))
    optimiser = Optimiser(ours, "adam", 0.1, rates={ours[0]: 0.3})
    reference = torch.optim.Adam([{"params": theirs[:1], "lr": 0.03}, {"params": theirs[1:]}], 0.1)
    for _ in range(3):
        optimiser.prepare(0)
        optimiser.minimise(lambda: {"loss": ours[0] @ ours[1].exp()})
        reference.zero_grad()
        (theirs[0] @ theirs[1].exp()).backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_rollout_counts_nothing_after_its_end():
    agent = gathered(f"{SMOKE} env=gym env.id=InvertedPendulum-v5")
    latents, actions = torch.rand(4, 16), torch.rand(3, 4, 1)
    agent.model.termination_head[-1].bias.data.fill_(100)
    returns = Imagination(agent.model, agent.prior, 0.9).imagine(latents, actions)
    torch.testing.assert_close(returns, agent.model.reward(latents, actions[0]).mean())


def test_it_learns_from_the_stacks_that_it_acted_on():
    built = parts(
        f"{SMOKE} augment=none env.resolution=16 steps=900 agent.seed_steps=600 agent.batch_size=4000"
    )
    training, seen = Training(agent := built.agent, built.training_env(1, 0), 900), {}
    while training.acts_next:
        action = agent.explore(training.observation, training.env.age == 0)
        seen[action.item()] = agent.memory["stacks"].flatten(0, 2)
        training.take(action)
    batch = agent.data.sample()
    assert {*batch.actions[1:].flatten().tolist()} == seen.keys()
    assert torch.stack([seen[each] for each in batch.actions[1:].flatten().tolist()]).equal(
        batch.observations[:-1].flatten(0, 1)
    )


def test_frames_are_shifted_by_default_and_each_stack_by_itself():
    for request, name in zip(requests(WALKER, f"{WALKER} env.pixels=true"), ["none", "shift"], strict=True):
        assert (request.config.augment["name"], request.choices) == (name, ["tdmpc2", "dmc", name])
    agent = gathered(f"{SMOKE} env.resolution=16")
    frames = agent.data.replay.ring.columns["observations"]
    frames[:] = torch.randint_like(frames[0], 256)
    stacks = agent.data.sample().observations.unflatten(2, (3, 3))
    assert (stacks == stacks[:, :, :1]).all()
    assert (stacks[0] != stacks[1]).any()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("env=gym env.id=CartPole-v1", "continuous actions"),
        ("steps=100", "ends before learning starts"),
        ("agent.seed_steps=4", "at least 20"),
        ("agent.networks.latent=12", "multiple of simplex"),
        ("env.resolution=16 agent.vision.layers=[[4,9,9],[4,3,1]]", "too small"),
    ],
)
def test_what_cannot_work_is_refused(command, cause):
    with pytest.raises(UserError, match=cause):
        parts(f"{SMOKE} {command}")


def test_it_swings_the_pendulum_up(device, tmp_path):
    command = (
        "agent=tdmpc2 env=gym env.id=Pendulum-v1 steps=6000 agent.action_repeat=2 agent.seed_updates=500"
    )
    start(config(f"{command} eval.episodes=20 eval.every=0"), tmp_path, device).execute(lambda _: None)
    assert metrics(tmp_path)[-1]["test/train/return"] > -250
