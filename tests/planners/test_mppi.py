"""MPPI on returns whose best actions are known."""

import torch
from helpers import parts

from worldsweep.envs.base import Actions
from worldsweep.planners.mppi import Mppi, MppiSettings

SETTINGS = {
    **{"horizon": 3, "iterations": 6, "candidates": 512, "proposals": 24, "elites": 64, "temperature": 0.5},
    **{"min_std": 0.05, "max_std": 2, "policy_share": 0, "drawn": False},
}


class Bowl:
    """The best action is the state."""

    def imagine(self, state, actions):
        self.last = actions
        return -100 * (actions - state).square().sum((0, 2))


class Needle(Bowl):
    """Only its policy would ever find the reward."""

    def imagine(self, state, actions):
        return 100.0 * (actions == state).all(2).all(0)

    def propose(self, state, horizon):
        return state.expand(horizon, -1, -1)


def mppi(**changes):
    return Mppi(MppiSettings(**SETTINGS | changes), Actions(2, -2, 2))


STATES, NO_PLAN = torch.tensor([[0.5, -1.5], [3.0, 0.0]]), torch.zeros(3, 2, 2)


def test_each_row_finds_its_own_best_actions_within_the_bounds():
    torch.testing.assert_close(
        mppi(temperature=0.02).plan(Bowl(), STATES, NO_PLAN), STATES.clamp(-2, 2) + NO_PLAN, rtol=0, atol=0.3
    )


def test_the_policys_proposals_compete():
    states = STATES / 2
    torch.testing.assert_close(mppi().plan(Needle(), states, NO_PLAN), states + NO_PLAN)
    assert not mppi(proposals=0).plan(Needle(), states, NO_PLAN).allclose(states, atol=0.1)


def test_the_action_is_an_elites_and_a_high_temperature_takes_the_best():
    action = mppi(drawn=True, temperature=1e6, iterations=1).plan(
        model := Bowl(), STATES[:1], NO_PLAN[:, :1]
    )[0, 0]
    assert action.equal(model.last[0, model.imagine(STATES[:1], model.last).argmax()])


def test_the_search_starts_from_the_last_plan_one_step_on_and_explores_by_its_last_deviation():
    previous, states = torch.rand(3, 2000, 2), torch.zeros(2000, 2)
    planner = mppi(min_std=1e-3, max_std=1e-3, iterations=1, candidates=64)
    torch.testing.assert_close(
        planner.plan(Bowl(), states, previous), torch.cat([previous[1:], 0 * previous[:1]]), rtol=0, atol=2e-3
    )
    noise = planner.plan_exploring(Bowl(), states, previous)[0] - previous[1]
    assert 1.8e-3 < noise.std() < 2.2e-3


def test_it_serves_planet_and_the_oracle():
    for command, seen in [
        ("agent=oracle", torch.zeros(2, 2)),
        ("env.resolution=16", torch.zeros(2, 3, 16, 16).byte()),
    ]:
        agent = parts(f"{command} recipe=smoke planner=mppi fast=false").agent
        assert agent.policy(2, agent.context.planner)(seen, None).abs().max() <= 2
