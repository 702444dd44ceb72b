"""The planners under which a set agent is scored."""

from worldsweep.agents.sets.encoders import VectorEncoder
from worldsweep.agents.sets.simulator import LearnedSimulator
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


def check_planner(simulator: LearnedSimulator, planner: Planner) -> None:
    if (
        isinstance(planner, BestFirst)
        and planner.settings.revisit < 1
        and type(simulator.encoder) is VectorEncoder
    ):
        raise ValueError(f"it has no {LACKS['identify']}; the valid choice is planner.revisit=1")
    if missing := sorted(planner.needs - simulator.abilities):
        valid = ", ".join(name for name, kind in PLANNERS.items() if kind.needs <= simulator.abilities)
        raise ValueError(f"it has no {LACKS.get(missing[0], missing[0])}; valid choices of planner: {valid}")


def planner_for(task: Task, planner: Planner) -> Planner:
    """Out of distribution the paper searches at random. A user's own search is scored on every task."""
    if task.shifted and type(planner) is BestFirst:
        return RandomSearch(TreeSettings(budget=planner.settings.budget), planner.actions)
    return planner


def control_policies(simulator: LearnedSimulator, task: Task, planner: Planner) -> dict[str, Planner]:
    planners: dict[str, Planner] = {}
    if simulator.value:
        planners["noplan"] = Planner(NoSettings(), planner.actions)
        planners["softmax"] = Softmax(SoftmaxSettings(), planner.actions)
    if task.shifted and isinstance(planner, BestFirst):
        planners["best_first"] = BestFirst(planner.settings, planner.actions)
    return planners
