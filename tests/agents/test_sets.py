"""The set agents and their parts."""

import itertools

import pandas as pd
import pytest
import torch
from helpers import CPU, config, execute, metrics, numbers, parts, start
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from test_lava import wandering, worlds
from test_loop import stopping_after

from worldsweep.agents.common.distributions import TwoHot, two_hot
from worldsweep.agents.common.priorities import SumTree
from worldsweep.agents.sets.cells import Cells, Transitions
from worldsweep.agents.sets.layers import Objects
from worldsweep.agents.sets.replay import Replay
from worldsweep.envs.lava.rules import CHANNEL_SIZES
from worldsweep.runner.loop import Interrupted
from worldsweep.runner.training import Training

AGENTS = ["ddqn", "up", "cp", "wm_cp", "dyna", "dyna_star", "noset", "cp_graph"]
TINY = "env.size=3 eval.tasks=[train] eval.controls=false eval.episodes=2"
SHORT_PAPER = "recipe=paper steps=200 agent.warm_up=64 agent.update_every=16 eval.every=4"


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_papers_networks_have_the_authors_sizes():
    cp, up = (parts(f"agent={name} recipe=paper").agent.simulator for name in ("cp", "up"))
    unused_embeddings = (96 - sum(CHANNEL_SIZES)) * 24
    assert parameters(cp.encoder) + parameters(cp.value) + unused_embeddings == 52_188
    assert parameters(cp.model) == 110_231
    assert parameters(up.model) == 83_159


def test_the_tuned_agents_share_their_encoder_value_network_and_budget():
    shared = set()
    for name in ("ddqn", "up", "cp", "wm_cp", "dyna", "dyna_star"):
        composed = config(f"agent={name}")
        own = {
            key: composed.agent[key] for key in ("encoder", "layer", "value", "update_every", "exploration")
        }
        shared.add(repr((own, composed.steps)))
    assert len(shared) == 1


@given(st.integers(2, 51), st.lists(st.floats(0, 1), max_size=5))
def test_splitting_keeps_all_probability_and_the_mean(count, between):
    values = torch.cat(
        [torch.linspace(0, 1, count), torch.arange(count) / (count - 1), torch.tensor(between)]
    )
    shares = two_hot(values, count)
    torch.testing.assert_close(shares.sum(1), torch.ones(len(values)))
    torch.testing.assert_close(shares @ torch.linspace(0, 1, count), values)
    assert TwoHot(shares.clamp(min=1e-30).log()).loss(values).abs().max() < 1e-4


def test_the_sum_tree_draws_in_proportion_and_never_an_empty_slot():
    tree, filled = SumTree(1000), torch.arange(37)
    for _ in range(2000):  # sums kept by adding differences would drift by far more than the priorities below
        tree.put(torch.randint(37, (16,)), 10 ** (12 * torch.rand(16) - 4))
    priorities = 1e-6 * (1 + filled.float())
    tree.put(filled, priorities)
    slots, drawn = tree.sample(100_000)
    assert torch.equal(drawn, priorities[slots])
    expected = priorities.double() / priorities.double().sum() * 100_000
    assert stats.chisquare(slots.bincount(), expected).pvalue > 0.001


@given(st.integers(8, 20_000), st.lists(st.integers(1, 8), min_size=1, max_size=12))
def test_a_replay_comes_back_from_its_pieces(capacity, eighths):
    replay, restored = Replay(capacity, (2, 1), CPU), Replay(capacity, (2, 1), CPU)
    named = {}
    for share in eighths:
        number = torch.arange(replay.count, replay.count + capacity * share // 8)
        grids = (number % 200)[:, None, None].expand(-1, 2, 1)
        replay.store(Transitions(grids, number % 3, number.float(), number % 2 == 0, grids + 1))
        for name, piece in replay.pieces().items():
            assert torch.equal(named.setdefault(name, piece["reward"].clone()), piece["reward"])
    for piece in replay.pieces().values():
        restored.load(piece)
    slots = torch.arange(len(replay))
    assert restored.count == replay.count
    assert all(map(torch.equal, restored.transitions(slots), replay.transitions(slots)))
    assert sorted(replay.transitions(slots).reward.tolist()) == list(
        range(replay.count - len(replay), replay.count)
    )


def test_a_million_steps_of_replay_take_under_300_megabytes():
    agent = parts("agent=cp recipe=paper").agent
    assert agent.replay.capacity == 1_000_000
    assert agent.experience_bytes() + sum(tensor.nbytes for tensor in agent.modules.buffers()) < 300e6


def test_a_truncated_step_is_stored_and_learned_as_one_that_goes_on():
    made = parts("agent=ddqn env.size=3 agent.exploration.explorers=1 agent.warm_up=100 steps=200")
    agent = made.agent
    agent.explore = lambda *_: torch.tensor([0])
    training = Training(agent, made.training_env(1, 0), 200)
    for _ in range(37):
        training.advance()
    steps = agent.replay.transitions(torch.arange(37))
    assert not steps.terminated.any()
    assert torch.equal(steps.next_obs[35], steps.obs[0])  # 36 turns, and not the next world
    assert not torch.equal(steps.obs[36], steps.obs[0])
    assert (agent.q_learning.td_targets(steps) > 0).all()
    assert agent.q_learning.td_targets(steps._replace(terminated=~steps.terminated)).eq(0).all()


def test_the_online_network_chooses_the_action_and_the_target_values_it():
    values = parts("agent=ddqn").agent.q_learning
    values.online.forward = lambda _: two_hot(torch.tensor([[0.1, 0.8, 0.2]]), 2).log()
    values.target.forward = lambda _: two_hot(torch.tensor([[0.9, 0.5, 0.7]]), 2).log()
    step = Transitions(None, None, torch.tensor([0.25]), torch.tensor([False]), None)
    assert values.td_targets(step).item() == pytest.approx(0.25 + 0.9 * 0.5)


@pytest.mark.parametrize("distraction", [False, True])
def test_colours_are_found_to_be_noise_only_when_they_are(distraction):
    env, cells = worlds(500, distraction=distraction), Cells(CHANNEL_SIZES, ignore_noise=True)
    before, action, state = env.observe(), wandering(env), env.state
    outcome = env.step(action)
    steps = Transitions(
        cells.codes(before), action, outcome.reward, outcome.terminated, cells.codes(env.observe())
    )
    cells.update(steps)
    assert torch.equal(cells.changed(steps), (state != env.state).any(-1).flatten(1))
    assert cells.symbols[cells.perceived(steps.obs)][..., 1].any() != distraction


def test_relative_attention_heeds_offsets_and_not_places_and_tells_the_axes_apart():
    layer = parts("agent=cp").agent.simulator.model.dynamics.attention
    features, places = torch.randn(1, 6, 32), torch.randint(8, (1, 1, 6, 2)).float()
    plain, moved, transposed = (
        layer(*[Objects(features, each)] * 2) for each in (places, places + 5, places.flip(-1))
    )
    torch.testing.assert_close(moved, plain, atol=1e-4, rtol=0)
    assert (transposed - plain).abs().max() > 1e-3


@pytest.mark.parametrize(("attention", "objects"), [("top_k", 3), ("soft", 64)])
def test_a_slot_reads_its_top_k_objects_or_all(attention, objects):
    simulator = parts(
        f"agent=cp agent.layer.heads=1 agent.model.bottleneck={{size:3,attention:{attention}}}"
    ).agent.simulator
    grid = simulator.encoder(simulator.encoder.cells.codes(worlds(5).state))
    weights = simulator.model(grid, torch.zeros(5, 1, dtype=torch.long)).selection.weights
    assert (weights > 0).sum(2).eq(objects).all()
    torch.testing.assert_close(weights.sum(2), torch.ones(5, 3))


@pytest.mark.parametrize("agent", ["up", "cp", "cp recipe=paper", "noset", "cp_graph"])
def test_a_prediction_depends_on_its_own_row_and_action_alone(agent):
    simulator = parts(f"agent={agent}").agent.simulator
    grid, actions = (
        simulator.encoder(simulator.encoder.cells.codes(worlds(3).state)),
        torch.tensor([[0, 2], [1, 1], [2, 0]]),
    )
    together = simulator.model(grid, actions)
    for number, (row, column) in enumerate(itertools.product(range(3), range(2))):
        alone = simulator.model(grid[row][None], actions[row, column].view(1, 1))
        for joint, single in zip(together[:3], alone[:3], strict=True):
            torch.testing.assert_close(joint[number], single[0], atol=1e-4, rtol=1e-3)


def test_wm_cp_trains_its_model_and_then_only_its_values():
    made = parts("agent=wm_cp recipe=smoke env.size=4")
    agent, training = made.agent, Training(made.agent, made.training_env(32, 0), 768)
    networks, moved = (agent.simulator.encoder, agent.simulator.model, agent.simulator.value), []
    while not training.finished:
        before = [torch.nn.utils.parameters_to_vector(each.parameters()) for each in networks]
        if training.advance() is not None:
            after = [torch.nn.utils.parameters_to_vector(each.parameters()) for each in networks]
            moved.append([not same for same in map(torch.equal, before, after)])
    assert [stage for stage, _ in itertools.groupby(moved)] == [[True, True, False], [False, False, True]]


@pytest.mark.parametrize("command", ["agent=cp", "agent=cp recipe=paper", "agent=random env=lava_key"])
def test_lava_scores_come_from_200_worlds(command):
    assert config(command).eval.episodes == 200


def test_only_dyna_star_and_the_oracle_are_given_the_truth():
    told = [
        name for name in [*AGENTS, "random", "oracle"] if parts(f"agent={name} env=lava").agent.context.truth
    ]
    assert told == ["dyna_star", "oracle"]


@pytest.mark.parametrize(
    "command",
    [f"agent={name} recipe=smoke steps=400 eval.every=7" for name in AGENTS]
    + [f"agent={name} {SHORT_PAPER}" for name in ("cp", "dyna", "noset")]
    + ["agent=cp_graph recipe=smoke env=lava_key env.distraction=true augment=mirror agent.capacity=200"],
)
@pytest.mark.long
def test_stopped_again_and_again_an_agent_ends_with_the_same_numbers(tmp_path, command):
    composed = config(f"{command} {TINY} log_every=1")
    start(composed, tmp_path / "whole").execute(lambda _: None)
    for patience in (3, 8, 5, 7):
        with pytest.raises(Interrupted):
            start(composed, tmp_path / "broken").execute(stopping_after(patience, Interrupted))
    start(composed, tmp_path / "broken").execute(lambda _: None)
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


def test_cp_is_scored_on_every_task_and_in_every_way(tmp_path):
    execute("agent=cp recipe=smoke env.size=4 eval.every=0 eval.episodes=10 planner.budget=1", tmp_path)
    tasks = pd.read_csv(tmp_path / "episodes.csv").query("split == 'test'")["task"]
    assert " ".join(tasks.unique()) == (
        "train train/noplan train/softmax ood_0.25 ood_0.35 ood_0.35/noplan ood_0.35/softmax "
        "ood_0.35/best_first ood_0.45 ood_0.55"
    )
    planners = {trial.name: type(trial.planner).__name__ for trial in parts("agent=cp").trials}
    assert (planners["train"], planners["ood_0.45"]) == ("BestFirst", "RandomSearch")
    for key in ("optimal_actions", "model/next_state", "model/termination_recall"):
        assert {f"test/train/{key}", f"test/ood_0.35/{key}"} <= metrics(tmp_path)[-1].keys()
    with Image.open(tmp_path / "attention.png") as sheet:
        assert sheet.width > 9 * 4 * 32


def test_the_oracle_is_always_optimal_and_random_is_not(tmp_path):
    for name in ("oracle", "random"):
        execute(f"agent={name} env=lava_key eval.episodes=50", tmp_path / name)
    oracle, random = (metrics(tmp_path / name)[-1] for name in ("oracle", "random"))
    assert oracle["test/ood_0.55/success"] == oracle["test/ood_0.55/optimal_actions"] == 1
    assert random["test/ood_0.55/success"] < 0.1
    assert random["test/ood_0.55/optimal_actions"] < 0.6


@pytest.mark.long
@pytest.mark.parametrize("agent", ["ddqn", "cp", "up", "wm_cp", "dyna", "dyna_star"])
def test_an_agent_learns_small_worlds(tmp_path, agent):
    """Untrained values score under 0.2. A search can make up for them, so greedy Q must pass too."""
    steps = 40_000 if agent == "wm_cp" else 28_000
    execute(
        f"agent={agent} env.size=4 steps={steps} agent.update_every=16 eval.tasks=[train] eval.episodes=100",
        tmp_path,
    )
    scores = {key.removeprefix("test/train/"): value for key, value in metrics(tmp_path)[-1].items()}
    assert min(scores["success"], scores["noplan/success"]) >= 0.85
    if agent not in ("ddqn", "dyna_star"):
        assert min(scores["model/next_state"], scores["model/termination_recall"]) >= 0.9


def test_cp_graph_learns_a_model_that_solves_ood_worlds(tmp_path, device):
    execute("agent=cp_graph env.size=6 steps=8000 eval.tasks=[ood_0.45] eval.episodes=50", tmp_path, device)
    assert metrics(tmp_path)[-1]["test/ood_0.45/success"] >= 0.9
    assert metrics(tmp_path)[-1]["test/ood_0.45/model/next_state"] >= 0.98
    assert (tmp_path / "graph.png").exists()


@pytest.mark.cuda
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_trains_on_a_gpu(tmp_path, agent):
    execute(f"agent={agent} recipe=smoke augment=mirror {TINY}", tmp_path, torch.device("cuda", 0))
    assert "test/train/success" in metrics(tmp_path)[-1]
