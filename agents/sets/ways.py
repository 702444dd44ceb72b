"""The planners under which a set agent is scored."""

from worldsweep.agents.sets.imagination import Imagination
from worldsweep.envs.base import NoSettings, Task
from worldsweep.planners.base import Planner
from worldsweep.planners.graph import GraphSearch
from worldsweep.planners.softmax import Softmax, SoftmaxSettings
from worldsweep.planners.tree import BestFirst, RandomSearch

PLANNERS = {
    "none": Planner,
    "softmax": Softmax,
    "best_first": BestFirst,
    "random_search": RandomSearch,
    "graph": GraphSearch,
}
LACKS = {"values": "value network", "step": "model", "identify": "cells by which to recognise a state"}


def check_planner(mind: Imagination, planner: Planner) -> None:
    if missing := sorted(planner.needs - mind.abilities):
        valid = ", ".join(name for name, kind in PLANNERS.items() if kind.needs <= mind.abilities)
        raise ValueError(f"it has no {LACKS[missing[0]]}; valid choices of planner: {valid}")


def paper_way(task: Task, planner: Planner) -> Planner:
    """Out of distribution, the paper's figures search at random."""
    if task.shifted and type(planner) is BestFirst:
        return RandomSearch(planner.settings, planner.actions)
    return planner


def other_ways(mind: Imagination, task: Task, planner: Planner) -> dict[str, Planner]:
    ways: dict[str, Planner] = {}
    if mind.value:
        ways["noplan"] = Planner(NoSettings(), planner.actions)
        ways["softmax"] = Softmax(SoftmaxSettings(), planner.actions)
    if task.shifted and isinstance(planner, BestFirst):
        ways["best_first"] = BestFirst(planner.settings, planner.actions)
    return ways
