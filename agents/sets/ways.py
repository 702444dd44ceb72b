"""The planners under which a set agent is scored."""

from worldsweep.agents.sets.encoders import VectorEncoder
from worldsweep.agents.sets.imagination import Imagination
from worldsweep.envs.base import NoSettings, Task
from worldsweep.planners.base import Planner
from worldsweep.planners.graph import GraphSearch
from worldsweep.planners.softmax import Softmax, SoftmaxSettings
from worldsweep.planners.tree import BestFirst, RandomSearch, TreeSettings

PLANNERS = {
    "none": Planner,
    "softmax": Softmax,
    "best_first": BestFirst,
    "random_search": RandomSearch,
    "graph": GraphSearch,
}
LACKS = {
    "imagine": "model of whole sequences, as agent=planet has",
    "values": "value network",
    "step": "model",
    "identify": "cells by which to recognise a state",
}


def check_planner(mind: Imagination, planner: Planner) -> None:
    if (
        isinstance(planner, BestFirst)
        and planner.settings.revisit < 1
        and type(mind.encoder) is VectorEncoder
    ):
        raise ValueError(f"it has no {LACKS['identify']}; the valid choice is planner.revisit=1")
    if missing := sorted(planner.needs - mind.abilities):
        valid = ", ".join(name for name, kind in PLANNERS.items() if kind.needs <= mind.abilities)
        raise ValueError(f"it has no {LACKS.get(missing[0], missing[0])}; valid choices of planner: {valid}")


def is_unvarying(planner: Planner) -> bool:
    """Whether the same state always gets the same action."""
    return type(planner) is Planner or (type(planner) is BestFirst and planner.settings.revisit == 1)


def can_be_recorded(planner: Planner) -> bool:
    """Whether it is known to choose with torch alone. A subclass may not."""
    return type(planner) in (Planner, Softmax, BestFirst, RandomSearch)


def paper_way(task: Task, planner: Planner) -> Planner:
    """Out of distribution, the paper's figures search at random, and with no memory."""
    if task.shifted and type(planner) is BestFirst:
        return RandomSearch(TreeSettings(budget=planner.settings.budget), planner.actions)
    return planner


def other_ways(mind: Imagination, task: Task, planner: Planner) -> dict[str, Planner]:
    ways: dict[str, Planner] = {}
    if mind.value:
        ways["noplan"] = Planner(NoSettings(), planner.actions)
        ways["softmax"] = Softmax(SoftmaxSettings(), planner.actions)
    if task.shifted and isinstance(planner, BestFirst):
        ways["best_first"] = BestFirst(planner.settings, planner.actions)
    return ways
