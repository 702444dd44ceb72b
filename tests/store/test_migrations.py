"""Format 1's checkpoints, written out by hand, against torch's own Adam."""

import torch
from helpers import config, parts

from worldsweep.agents.common.adam import Adam
from worldsweep.store.migrations import migrated_pieces, migrated_state


def as_format_1(agent):
    return {"format": 1, "training": {"step": 5, "update": 3, "agent": agent}}


def test_torchs_adam_goes_on_as_ours_wherever_a_subclass_has_put_its_state():
    theirs = [torch.randn(2, 3, 2).requires_grad_(), torch.randn(4).requires_grad_()]
    adam = torch.optim.Adam(theirs, 0.1)

    def step():
        for each in theirs:
            each.grad = torch.randn_like(each)
        adam.step()

    for _ in range(3):
        step()
    stored = {
        "modules": {"world.rarity.counts": 1},
        "optimisers": {"world": adam.state_dict()},
        "scouted": [],
    }
    state = migrated_state(as_format_1({"inner": stored, "own": 7}))["training"]["agent"]
    assert (state["own"], state["inner"]["modules"]) == (7, {"model_learning.event_counts.counts": 1})
    ours = Adam([each.detach().clone() for each in theirs], (0.9, 0.999), 1e-8, 0)
    ours.load_state_dict(state["inner"]["optimisers"]["model"])
    step()
    ours.prepare(0.1)
    ours.step(torch.cat([each.grad.flatten() for each in theirs]))
    torch.testing.assert_close(ours.parameters, theirs)


def test_an_agent_of_a_users_own_is_left_alone():
    own = {"model": {"standard.moments": 1}, "optimiser": {}}
    state = migrated_state(as_format_1(own))
    assert (state["training"]["agent"], state["old_pieces"]) == (own, False)


def test_planets_stretches_give_the_chunks_that_lay_within_each():
    command = "env.resolution=16 fast=false agent.chunk_length=3"
    agent, lengths = parts(command).agent, [4, 5]
    pieces = [
        {
            "frames": torch.zeros(len(rewards), 3, 16, 16).byte(),
            "actions": rewards[:, None],
            "rewards": rewards,
        }
        for rewards in torch.arange(9.0).split(lengths)
    ]
    pieces[1]["marks"] = torch.tensor([1, 0, 0, 0, 2]).byte()
    for piece in migrated_pieces(pieces, config(command).model_dump()):
        agent.load_piece(piece)
    batch = agent.replay.sample(200)
    assert batch.rewards[0].unique().tolist() == [0, 1, 4, 5, 6]
    assert batch.is_first.equal(batch.rewards == 4)
    assert batch.is_terminal.equal(batch.rewards == 8)
