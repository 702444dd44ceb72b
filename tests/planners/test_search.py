"""The planners for discrete actions, in true models."""

import heapq
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_lava import each_variant, solve, worlds

from worldsweep.envs.base import Choices
from worldsweep.envs.lava.rules import DISCOUNT
from worldsweep.planners.graph import GraphSearch, GraphSettings
from worldsweep.planners.softmax import Softmax, SoftmaxSettings
from worldsweep.planners.tree import BestFirst, RandomSearch, TreeSettings


class Tables:
    """A random decision process, with values that have nothing to do with it."""

    discount, best_return = 0.9, 10.0

    def __init__(self, seed, ending=0.3, states=30):
        torch.manual_seed(seed)
        self.q, self.rewards = torch.rand(2, states, 3, dtype=torch.float64)
        self.following, self.ends = torch.randint(states, (states, 3)), torch.rand(states, 3) < ending

    def values(self, state):
        return self.q[state]

    def step(self, state, actions):
        return tuple(
            table[state[:, None], actions].flatten() for table in (self.following, self.rewards, self.ends)
        )

    def identify(self, state):
        return state


class TrueLava:
    discount, best_return = DISCOUNT, 1.0

    def __init__(self, env, exact):
        self.env, self.exact, self.calls = env, exact, 0
        self.weights = torch.randint(2**40, env.state.shape[1:])

    def values(self, state):
        return self.env.exact_values(state) * self.exact

    def step(self, state, actions):
        self.calls += actions.numel()
        return self.env.transition(state.repeat_interleave(actions.shape[1], 0), actions.flatten())

    def identify(self, state):
        return (state * self.weights).sum((1, 2, 3))


def one_tree(tables, root, budget, priority):
    """Algorithm 1 of the paper, with a heap."""
    queue, leaves = [], []

    def branch(state, gain, depth, first):
        for action in range(3):
            worth = gain + tables.discount**depth * tables.q[state, action].item()
            heapq.heappush(
                queue,
                (-priority(worth), worth, action if first is None else first, state, action, gain, depth),
            )

    branch(root, 0.0, 0, None)
    for _ in range(budget):
        if not queue:
            break
        _, _, first, state, action, gain, depth = heapq.heappop(queue)
        gain += tables.discount**depth * tables.rewards[state, action].item()
        if tables.ends[state, action]:
            leaves.append((gain, first))
        else:
            branch(int(tables.following[state, action]), gain, depth + 1, first)
    return max(leaves + [entry[1:3] for entry in queue])[1]


@given(st.integers(0, 1000), st.integers(0, 25), st.sampled_from([0, 0.3, 0.9]), st.booleans())
def test_batched_search_equals_one_tree_at_a_time(seed, budget, ending, scrambled):
    def priority(worth):  # as arbitrary as random_search's, but the same in both versions
        return worth * 1e4 % 1 if scrambled else worth

    tables, planner = Tables(seed, ending), BestFirst(TreeSettings(budget=budget), Choices(3))
    if scrambled:
        planner.priorities = priority
    chosen = planner.choose(tables, torch.arange(30), [])
    assert chosen.tolist() == [one_tree(tables, root, budget, priority) for root in range(30)]


def play(env, planner, simulator, slip=0.0):
    notes, active = [{} for _ in range(env.rows)], torch.ones(env.rows, dtype=torch.bool)
    while active.any():
        action = torch.zeros(env.rows, dtype=torch.long)
        action[active] = planner.choose(simulator, env.state[active], list(itertools.compress(notes, active)))
        outcome = env.step(action.masked_fill(torch.rand(env.rows) < slip, 0), 1, active)
        active = active & ~(outcome.terminated | outcome.truncated)


def shortest(variant, rows=40, **settings):
    solve(env := worlds(rows, variant, **settings))
    return env.age


@each_variant
@pytest.mark.parametrize("kind", [BestFirst, RandomSearch])
@pytest.mark.parametrize(("budget", "revisit"), [(1, 1), (5, 1), (20, 1), (5, 0.7)])
def test_with_the_true_model_and_exact_values_tree_search_is_optimal(variant, kind, budget, revisit):
    env = worlds(40, variant)
    play(env, kind(TreeSettings(budget=budget, revisit=revisit), env.spec.actions), TrueLava(env, exact=True))
    assert env.succeeded().all()
    assert torch.equal(env.age, shortest(variant))


def test_heeding_revisits_breaks_the_loops_that_errors_in_q_cause():
    def success(revisit):
        env = worlds(40, size=5)
        simulator = TrueLava(env, exact=True)
        exact = simulator.values
        simulator.values = lambda state: exact(state) * (1 - simulator.identify(state)[:, None] % 101 / 2000)
        play(env, BestFirst(TreeSettings(budget=5, revisit=revisit), env.spec.actions), simulator)
        return env.succeeded().float().mean()

    assert success(1) < 0.8
    assert success(0.7) >= 0.9


@each_variant
def test_graph_search_finds_shortest_paths_without_values_in_one_search(variant):
    env = worlds(40, variant, transposed=True)
    simulator = TrueLava(env, exact=False)
    play(env, GraphSearch(GraphSettings(budget=4000, searches=4), env.spec.actions), simulator)
    assert env.succeeded().all()
    assert torch.equal(env.age, shortest(variant, transposed=True))
    states = 4 * 48 * (2 if variant == "LavaKey" else 1)
    assert simulator.calls <= 40 * states * env.spec.actions.count


def test_graph_search_plans_again_when_the_world_departs_from_its_plan():
    env = worlds(40)
    play(
        env, GraphSearch(GraphSettings(budget=4000, searches=50), env.spec.actions), TrueLava(env, False), 0.1
    )
    assert env.succeeded().float().mean() >= 0.9


def test_actions_that_fail_cost_graph_search_only_their_own_steps():
    env = worlds(100, slip=0.1)
    simulator = TrueLava(env, exact=False)
    play(env, GraphSearch(GraphSettings(budget=4000, searches=4, evidence=4), env.spec.actions), simulator)
    assert env.succeeded().all()
    assert (env.age.sum() / shortest("Lava", rows=100).sum()).item() == pytest.approx(1 / 0.9, abs=0.03)


@pytest.mark.parametrize("evidence", [1, 4])
def test_graph_search_is_not_held_by_a_step_that_never_works(evidence):
    """The model knows a short cut that the world lacks."""
    model, planner = (
        Tables(0, states=3),
        GraphSearch(GraphSettings(budget=99, searches=99, evidence=evidence), Choices(3)),
    )
    model.following, model.rewards = torch.tensor([[2, 1, 0], [2, 1, 1], [2, 2, 2]]), torch.zeros(3, 3)
    model.ends, model.rewards[2] = torch.tensor([[False] * 3, [False] * 3, [True] * 3]), 1
    notes = [{}]
    actions = [planner.choose(model, torch.tensor([0]), notes).item() for _ in range(evidence + 1)]
    assert actions == [0] * evidence + [1]


@pytest.mark.parametrize("evidence", [1, 4])
def test_graph_search_is_not_held_by_an_imagined_reward(evidence):
    env = worlds(40)
    simulator = TrueLava(env, exact=False)
    true_step, starts = simulator.step, simulator.identify(env.state)

    def step(state, actions):
        following, reward, ends = true_step(state, actions)
        mirage = torch.isin(simulator.identify(state), starts)[:, None] & (actions == 0)
        return following, reward + 0.5 * mirage.flatten(), ends

    simulator.step = step
    play(
        env,
        GraphSearch(GraphSettings(budget=4000, searches=4, evidence=evidence), env.spec.actions),
        simulator,
    )
    assert env.succeeded().all()


def test_graph_search_keeps_to_its_budget_and_then_trusts_the_values():
    env = worlds(40)
    planner, simulator = (
        GraphSearch(GraphSettings(budget=9, searches=1000), env.spec.actions),
        TrueLava(env, True),
    )
    planner.choose(simulator, env.state, [{} for _ in range(40)])
    assert simulator.calls <= 40 * 9
    play(env, planner, simulator)
    assert torch.equal(env.age, shortest("Lava"))


@given(st.integers(0, 1000))
def test_graph_search_maximises_the_return(seed):
    tables = Tables(seed)
    q = torch.zeros_like(tables.q)
    for _ in range(300):
        q = tables.rewards + tables.discount * q.amax(1)[tables.following] * ~tables.ends
    planner = GraphSearch(GraphSettings(budget=90, searches=1), Choices(3))
    assert torch.equal(planner.choose(tables, torch.arange(30), [{} for _ in range(30)]), q.argmax(1))


def test_softmax_draws_in_proportion_to_a_power_of_q():
    tables = Tables(0)
    chosen = Softmax(SoftmaxSettings(temperature=0.5), Choices(3)).choose(
        tables, torch.zeros(20_000).long(), []
    )
    expected = tables.q[0] ** 2 / (tables.q[0] ** 2).sum()
    assert (chosen.bincount(minlength=3) / 20_000).tolist() == pytest.approx(expected.tolist(), abs=0.015)
