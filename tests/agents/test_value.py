"""PlaNet's Q-function, and averaging over augmentations."""

import pytest
import torch
from helpers import parts
from test_planet import as_batch, chunks
from torch import nn

from worldsweep.agents.common.optimiser import update_target
from worldsweep.store.errors import UserError

Q = "env.resolution=16 fast=false augment=mirror agent.value.enabled=true"
AVERAGED = f"{Q} agent.value.averaged=true"


class Corridor(nn.Module):
    """A model whose belief is a place on a line, which an action moves by up to 1. The reward is −place²."""

    def __init__(self, model):
        super().__init__()
        self.rssm = model.rssm

    def embed(self, places):
        return places

    def observe(self, state, actions, places, is_first):
        return nn.functional.pad(places, (0, state.shape[1] - 1))

    def imagine(self, state, actions):
        following = state.clone()
        following[:, 0] = (state[:, 0] + actions[0, :, 0] / 2).clamp(-4, 4)
        return following, -following[None, :, 0].square(), torch.ones(len(state))


def test_q_learns_the_optimal_values_from_random_actions():
    agent = parts(f"{Q} agent.value.discount=0.8 agent.value.imagined_steps=1").agent
    value, model, optimiser = agent.value, Corridor(agent.model), agent.optimisers["value"]
    optimiser.learning_rate, optimiser.schedule, optimiser.clip_norm = (
        0.02,
        lambda progress: 1 - progress,
        None,
    )
    for number in range(400):
        actions, start = torch.rand(2, 64, 1) * 4 - 2, torch.rand(64, 1) * 8 - 4
        places = torch.stack([start, (start + actions[1] / 2).clamp(-4, 4)])
        steps = value.td_targets(model, agent.views, as_batch(places, actions, -places[..., 0].square()))
        optimiser.prepare(number / 400)
        optimiser.minimise(value.losses, *steps)
        update_target(value.target, value.online, value.settings.target_rate)
    states = model.observe(model.rssm.initial_state(1), None, torch.tensor([[3.0], [3.0], [-3.0]]), None)
    # From 3 the best way passes 2, 1 and 0. After a step away, it passes 4 and 3 first.
    towards, away = -4 - 0.8, -16 - 0.8 * 9 - 0.64 * 4.8
    found = value(states, torch.tensor([[-2.0], [2.0], [2.0]]))
    assert found.tolist() == pytest.approx([towards, away, towards], rel=0.15)


def test_the_target_averages_each_view_with_its_own_action():
    agent = parts(AVERAGED).agent
    states = torch.randn(2, 6, agent.model.rssm.state_size)
    values, actions = agent.value.best(agent.views, states.flatten(0, 1))
    for row in range(6):
        means = {}
        for action in (-2.0, -1.0, 0.0, 1.0, 2.0):
            both = agent.value(states[:, row], torch.tensor([[action], [-action]]))
            means[action] = both.mean().item()
        assert actions[row].item() == max(means, key=means.get)
        assert values[row].item() == pytest.approx(max(means.values()), abs=1e-5)


@pytest.mark.parametrize(
    ("command", "symmetric"),
    [
        (Q, False),
        (AVERAGED, False),
        (f"{Q} planner.averaged=true", True),
        ("env.resolution=16 augment=mirror planner.averaged=true", True),
    ],
)
def test_planning_time_averaging_scores_a_plan_and_its_mirror_image_alike(command, symmetric):
    agent, (frames, actions, _), plans = parts(command).agent, chunks(16), torch.randn(4, 3, 1)
    views, scores = agent.controller.views, []
    with torch.no_grad():
        for sign, seen in [(1, frames), (-1, frames.flip(-1))]:
            blank = agent.model.rssm.initial_state(3 * len(views))
            beliefs = agent.model.observe(
                blank, views.actions(sign * actions), agent.model.embed(views.inputs(seen))
            )[-1]
            scores.append(
                agent.controller.imagine(beliefs.view(len(views), 3, -1).transpose(0, 1), sign * plans)
            )
    assert torch.allclose(*scores, rtol=0, atol=1e-5) == symmetric


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_plan_is_worth_its_discounted_rewards_and_q_of_its_last_action(horizon):
    agent = parts(f"{Q} agent.value.discount=0.5").agent
    start, plans = torch.randn(5, agent.model.rssm.state_size), torch.randn(horizon, 5, 1)
    state, expected = start, 0
    for step, action in enumerate(plans[:-1]):
        state, reward, _ = agent.model.imagine(state, action[None])
        expected += 0.5**step * reward[0]
    expected += 0.5 ** (horizon - 1) * agent.value(state, plans[-1])
    torch.testing.assert_close(agent.controller.imagine(start[:, None], plans), expected)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("planner.averaged=true", "need an augmentation to average over"),
        ("+eval.planner.averaged=true", "need an augmentation to average over"),
        ("augment=mirror agent.value.averaged=true", "needs enabled=true"),
        ("agent=oracle planner.averaged=true", "no views to average"),
    ],
)
def test_averaging_over_nothing_is_refused(command, message):
    with pytest.raises(UserError, match=message):
        parts(command)
