"""Tree search (Zhao et al. 2021, algorithm 1), with one preallocated tree for each row."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from worldsweep.planners.base import DiscretePlanner, Notes, Simulator


class TreeSettings(BaseModel, frozen=True):
    budget: int = Field(ge=0, le=10_000)
    revisit: float = Field(default=1.0, gt=0, le=1)


class BestFirst(DiscretePlanner):
    """A branch is a node and an action that has not been simulated from it.

    Its value is the discounted rewards on the way to its node, plus the discounted Q of its action.

    The search compares the Q of different states, whose errors differ, and so can send an agent to and fro
    for ever. So a state's branches are scaled by `revisit` for each time that the episode has been there.
    """

    Settings = TreeSettings
    needs = frozenset({"values", "step"})

    def priorities(self, value: Tensor) -> Tensor:
        """For the new branches [rows, actions]. The highest is simulated next."""
        return value

    def choose(self, simulator: Simulator, state: Tensor, notes: list[Notes]) -> Tensor:
        count, nodes = self.actions.count, self.settings.budget + 1
        values = simulator.values(state)
        rows = torch.arange(len(state), device=state.device)
        # By row and node. Node 0 is the root, and simulation k makes node k.
        states = state.new_zeros(len(state), nodes, *state.shape[1:])
        gains, discounts = values.new_zeros(len(state), nodes), values.new_ones(len(state), nodes)
        # By row, node and action. A leaf keeps its value, but is no longer queued.
        value = values.new_full((len(state), nodes, count), -torch.inf)
        queue = value.clone()
        first_actions = torch.arange(count, device=state.device).repeat(len(state), nodes, 1)
        keys = simulator.identify(state) if self.settings.revisit < 1 else None
        visited = None if keys is None else _visited(keys, notes)
        states[:, 0], value[:, 0], queue[:, 0] = state, values, self.priorities(values)

        for child in range(1, nodes):
            priority, branch = queue.flatten(1).max(1)
            parent, action = branch // count, branch % count
            simulated = rows, parent, action
            next_state, reward, ends = simulator.step(states[rows, parent], action[:, None])
            gain = gains[rows, parent] + discounts[rows, parent] * reward
            discount = discounts[rows, parent] * simulator.discount
            if visited is not None and (keys := simulator.identify(next_state)) is not None:
                discount *= self.settings.revisit ** (visited == keys[:, None]).sum(1)
            branches = gain[:, None] + discount[:, None] * simulator.values(next_state)

            queued = priority > -torch.inf  # false once every branch of a row has ended in a leaf
            closed = (ends | ~queued)[:, None]
            value[simulated] = gain.masked_fill(~ends, -torch.inf).where(queued, value[simulated])
            queue[simulated] = torch.full_like(gain, -torch.inf)
            states[:, child], gains[:, child], discounts[:, child] = next_state, gain, discount
            value[:, child] = branches.masked_fill(closed, -torch.inf)
            queue[:, child] = self.priorities(branches).masked_fill(closed, -torch.inf)
            first_actions[:, child] = first_actions[simulated][:, None]
        return first_actions.flatten(1)[rows, value.flatten(1).argmax(1)]


def _visited(keys: Tensor, notes: list[Notes]) -> Tensor:
    """Notes `keys`, and gives those of every state that each episode has been in: [rows, visits]."""
    for key, note in zip(keys[:, None], notes, strict=True):
        note["visited"] = torch.cat([note.get("visited", key[:0]), key])
    return pad_sequence([note["visited"] for note in notes], batch_first=True, padding_value=-1)


class RandomSearch(BestFirst):
    """A branch draws its priority once, when it is queued, which favours depth."""

    def priorities(self, value: Tensor) -> Tensor:
        return torch.rand_like(value)
