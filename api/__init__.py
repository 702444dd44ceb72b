"""worldsweep from Python. These functions return values and raise UserError, and never exit.

runs = sweep("study=aug", "augment=none,mirror", "seed=range(3)")
episode = load_agent(runs[0].path).rollout()
"""

from worldsweep.api.agents import Prediction, Rollout, TrainedAgent, load_agent
from worldsweep.api.sweeps import Run, Runs, sweep
from worldsweep.store.errors import UserError

__all__ = ["Prediction", "Rollout", "Run", "Runs", "TrainedAgent", "UserError", "load_agent", "sweep"]
