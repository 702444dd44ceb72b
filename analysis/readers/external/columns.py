"""The usual names of columns."""

import re
from functools import lru_cache

ROLES = {
    "condition": ("condition", "method", "algorithm", "algo", "agent", "variant", "treatment", "group"),
    "score": (
        *("score", "return", "reward", "value", "episode_return", "episode_reward", "episodic_return"),
        *("mean_return", "mean_reward", "eval_return", "eval_reward", "total_reward", "final_return"),
        *("final_score", "returns", "rewards", "scores", "success", "success_rate"),
    ),
    "seed": ("seed", "run", "trial", "run_id", "random_seed"),
    "episode": ("episode", "ep"),
    "task": ("task", "env", "environment", "env_id", "env_name", "game"),
    "step": (
        *(
            "step",
            "steps",
            "timestep",
            "timesteps",
            "global_step",
            "env_step",
            "env_steps",
            "timesteps_total",
            "total_timesteps",
        ),
        *("frame", "frames", "iteration", "epoch", "update"),
    ),
}
CLOCKS = ("time", "wall_time", "walltime", "wallclock", "wall_clock", "runtime", "timestamp", "elapsed")
METRIC_NAMES = ("metric", "tag", "key", "variable")  # of a column that says what each row measures
KNOWN = {name for names in ROLES.values() for name in names} | {"name", "state", "r", "l", "t"}


@lru_cache(4096)
def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
