import pandas as pd
import torch
from helpers import CPU, execute
from hypothesis import given
from hypothesis import strategies as st

from worldsweep.envs.base import Actions, Choices
from worldsweep.planners.cem import Cem, CemSettings


class Target:
    """Best when the action at time t is the state's t-th number."""

    def __init__(self):
        self.proposed = []

    def imagine(self, state, actions):
        self.proposed.append(actions)
        return -(actions[..., 0].T - state).square().sum(1)


def cem(low=-2.0, high=2.0, **changes):
    settings = {
        "horizon": 3,
        "iterations": 10,
        "candidates": 200,
        "elites": 20,
        "initial_std": 1.0,
        "warm_start": False,
    }
    return Cem(CemSettings(**settings | changes), Actions(1, low, high))


def test_among_discrete_actions_it_finds_the_one_best_sequence():
    class Lock:
        def imagine(self, state, actions):
            assert actions.unique().tolist() == [0, 1]
            return (state == actions.argmax(-1).T).sum(1).float()

    planner, wanted = Cem(cem(horizon=6).settings, Choices(5)), torch.randint(5, (12, 6))
    assert planner.plan(Lock(), wanted, planner.no_plan(12, CPU)).argmax(-1).T.equal(wanted)


def test_each_row_finds_its_own_optimum_in_a_batch_too_large_for_one_call():
    planner, wanted = cem(), torch.rand(25, 3) * 2 - 1
    plan = planner.plan(Target(), wanted, planner.no_plan(25, CPU))
    torch.testing.assert_close(plan[..., 0].T, wanted, atol=0.05, rtol=0)


@given(st.floats(-3, 3, width=32), st.floats(0.125, 3, width=32), st.floats(0.1, 50), st.booleans())
def test_no_proposal_or_plan_leaves_the_bounds(low, width, std, warm):
    planner, model = cem(low, low + width, initial_std=std, warm_start=warm, iterations=3), Target()
    plan = planner.plan(model, torch.tensor([[9.0, -9.0, 0.0]]), torch.full((3, 1, 1), 7.0))
    for actions in [*model.proposed, plan]:
        assert low - 1e-5 <= actions.min() <= actions.max() <= low + width + 1e-5


def test_it_is_the_published_algorithm():
    planner, wanted = cem(candidates=30, elites=5, iterations=3), torch.tensor([[0.5, -1.0, 1.5]])
    torch.manual_seed(1)
    plan = planner.plan(Target(), wanted, torch.ones(3, 1, 1))
    torch.manual_seed(1)
    mean, std = torch.zeros(3), torch.ones(3)
    for _ in range(3):
        candidates = (mean + std * torch.randn(3, 30).T).clamp(-2, 2)
        elites = torch.stack(sorted(candidates, key=lambda plan: (plan - wanted[0]).square().sum())[:5])
        mean = elites.mean(0)
        std = (elites - mean).abs().sum(0) / 4
    torch.testing.assert_close(plan.flatten(), mean)


def test_a_warm_start_tries_the_rest_of_the_last_plan():
    model = Target()
    cem(warm_start=True).plan(model, torch.zeros(1, 3), torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1))
    torch.testing.assert_close(model.proposed[0][:, 0, 0], torch.tensor([0.2, 0.3, 0.0]))


def test_the_yardsticks_score_as_published(tmp_path):
    def mean(agent):
        execute(f"agent={agent} env.resolution=16 eval.episodes=100", tmp_path / agent)
        return pd.read_csv(tmp_path / agent / "episodes.csv").query("split == 'test'")["return"].mean()

    assert -175 < mean("oracle") < -115
    assert -1320 < mean("random") < -1130
