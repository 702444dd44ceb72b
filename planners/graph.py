"""Breadth-first search that recognises repeated states, and keeps its plan while the world agrees."""

from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from worldsweep.planners.base import DiscretePlanner, Notes, Simulator

END = -1  # where an edge leads if the episode ends
TIE_BREAK = 1e-4  # the most that a state is worth for being unexplored, which only settles ties
MAX_SWEEPS = 1000


class GraphSettings(BaseModel, frozen=True):
    budget: int = Field(ge=1, le=1_000_000)
    searches: int = Field(ge=1, le=1_000_000)
    evidence: int = Field(default=1, ge=1, le=1000)


@dataclass
class EpisodeMemory:
    """What is kept of one episode."""

    calls: int = 0
    plan: dict[int, int] = field(default_factory=dict)  # the action for each state on the way
    last: tuple[int, int] | None = None  # state and action
    expected: dict[tuple[int, int], int] = field(default_factory=dict)  # where the plan's steps should lead
    surprises: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # and where they led instead
    facts: dict[tuple[int, int], tuple[int, Tensor]] = field(default_factory=dict)  # where steps surely lead
    graph: "Graph | None" = None  # of the latest search, if the notes ask for it

    def arrive(self, key: int, state: Tensor, evidence: int) -> None:
        """What the model did not expect may be bad luck, until it has happened `evidence` times."""
        if not self.last:
            return
        if self.expected.get(self.last) != key:
            self.surprises[*self.last, key] += 1
            if self.surprises[*self.last, key] < evidence:
                if key == self.last[0]:  # nothing happened, so the plan still holds
                    self.plan[key] = self.last[1]
                return
        self.facts[self.last] = key, state.clone()


class Graph:
    """Nodes are numbered as they are found, and expanded in that order. Node 0 is the root."""

    def __init__(self, key: int, state: Tensor, memory: EpisodeMemory, allowance: int) -> None:
        self.keys, self.states, self.numbers = [key], [state], {key: 0}
        self.children: list[int] = []  # by node, then action
        self.rewards: list[float] = []
        self.frontier = deque([0])
        self.memory, self.allowance = memory, allowance  # in nodes
        self.weight = 1.0  # of the rewards of the next layer
        self.best_ending = 0.0
        self.rewards_on_the_way = False
        self.path: list[int] = []

    def next_layer(self) -> list[int]:
        layer = [self.frontier.popleft() for _ in range(min(len(self.frontier), self.allowance))]
        self.allowance -= len(layer)
        return layer

    def connect(self, node: int, action: int, key: int, state: Tensor, reward: float, ends: bool) -> None:
        if fact := self.memory.facts.get((self.keys[node], action)):
            # If the same step paid again, the episode's return would have no bound.
            (key, state), reward, ends = fact, 0.0, False
        if ends:
            self.best_ending = max(self.best_ending, self.weight * reward)
        elif key not in self.numbers:
            self.numbers[key] = len(self.keys)
            self.frontier.append(len(self.keys))
            self.keys.append(key)
            self.states.append(state)
        self.rewards_on_the_way |= bool(reward) and not ends
        self.children.append(END if ends else self.numbers[key])
        self.rewards.append(reward)

    def close_layer(self, simulator: Simulator) -> None:
        self.weight *= simulator.discount
        if not self.rewards_on_the_way and self.best_ending >= self.weight * simulator.best_return:
            self.allowance = 0  # nothing further on can be better
            self.frontier.clear()

    def solve(self, count: int, discount: float, frontier_values: list[float]) -> None:
        """Value iteration. The best path becomes the memory's plan."""
        children, rewards = np.reshape(self.children, (-1, count)), np.reshape(self.rewards, (-1, count))
        values = np.zeros(len(self.keys) + 1)  # the last is END's
        values[list(self.frontier)] = frontier_values + TIE_BREAK * np.random.random(len(self.frontier))
        # With no reward in sight, wander rather than end the episode.
        rewards = rewards + TIE_BREAK**3 * np.random.random(rewards.shape) * (children != END)
        for _ in range(MAX_SWEEPS):
            q = rewards + discount * values[children]
            change = np.abs(q.max(1) - values[: len(q)]).max()
            values[: len(q)] = q.max(1)
            if change < TIE_BREAK**2.5:
                break
        plan, expected, node = {}, {}, 0
        while 0 <= node < len(q) and self.keys[node] not in plan:
            self.path.append(node)
            plan[self.keys[node]] = action = int(q[node].argmax())
            if (child := int(children[node, action])) != END:
                expected[self.keys[node], action] = self.keys[child]
            node = child
        self.memory.plan, self.memory.expected = plan, expected


def _keys(simulator: Simulator, states: Tensor) -> list[int]:
    keys = simulator.identify(states)
    assert keys is not None
    return keys.tolist()


class GraphSearch(DiscretePlanner):
    """All rows' frontiers go through the model together, a layer at a time.

    `budget` is the model calls of one search. An episode may use `searches` budgets, and after that looks one
    step ahead, so that a model that dreams up states without end cannot stall an evaluation.
    """

    Settings = GraphSettings
    needs = frozenset({"step", "identify"})

    def choose(self, simulator: Simulator, state: Tensor, notes: list[Notes]) -> Tensor:
        keys, count = _keys(simulator, state), self.actions.count
        memories: list[EpisodeMemory] = [note.setdefault("memory", EpisodeMemory()) for note in notes]
        graphs = []
        for key, start, memory, note in zip(keys, state, memories, notes, strict=True):
            memory.arrive(key, start, self.settings.evidence)
            if key not in memory.plan:
                calls = min(
                    self.settings.budget, self.settings.budget * self.settings.searches - memory.calls
                )
                graphs.append(Graph(key, start, memory, max(calls // count, 1)))
                memory.graph = graphs[-1] if note.get("keep") else None
        group = max(1, 2**28 // (self.settings.budget * state[0].nbytes))  # bounds the memory
        while graphs:
            self._search(simulator, graphs[:group])
            del graphs[:group]
        for key, memory in zip(keys, memories, strict=True):
            memory.last = key, memory.plan.pop(key)  # a state met again calls for a new plan
        return torch.tensor([memory.last and memory.last[1] for memory in memories], device=state.device)

    def _search(self, simulator: Simulator, graphs: list[Graph]) -> None:
        count = self.actions.count
        while layer := [(graph, node) for graph in graphs for node in graph.next_layer()]:
            states = torch.stack([graph.states[node] for graph, node in layer])
            actions = torch.arange(count, device=states.device).expand(len(layer), count)
            next_states, rewards, ends = simulator.step(states, actions)
            results = zip(
                _keys(simulator, next_states),
                next_states.unbind(),
                rewards.tolist(),
                ends.tolist(),
                strict=True,
            )
            for graph, node in layer:
                graph.memory.calls += count
                for action in range(count):
                    graph.connect(node, action, *next(results))
            for graph in graphs:
                graph.close_layer(simulator)
        unexplored = [graph.states[node] for graph in graphs for node in graph.frontier]
        values = iter(simulator.values(torch.stack(unexplored)).amax(1).tolist() if unexplored else [])
        for graph in graphs:
            graph.solve(count, simulator.discount, [next(values) for _ in graph.frontier])
