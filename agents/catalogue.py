"""Which observations and actions each of our learning agents takes, for the messages of those that cannot."""

from worldsweep.envs.base import Choices, EnvSpec

ANY_ACTIONS = {"planet": {"frames", "stacks", "vectors", "frames and vectors", "planes"}}
CONTINUOUS_ACTIONS = {"tdmpc2": {"frames", "stacks", "vectors"}}
DISCRETE_ACTIONS = {
    **{name: {"grids", "planes", "frames"} for name in ("cp", "up", "wm_cp", "ddqn", "noset")},
    **{name: {"grids", "planes"} for name in ("dyna", "cp_graph")},
}


def who_can(spec: EnvSpec) -> str:
    """A sentence that names the agents for these spaces."""
    discrete = isinstance(spec.actions, Choices)
    sight = "planes" if spec.cells and max(spec.cells) <= 2 else spec.sight
    able = [
        name
        for name, sights in (ANY_ACTIONS | (DISCRETE_ACTIONS if discrete else CONTINUOUS_ACTIONS)).items()
        if sight in sights
    ]
    kind = "discrete" if discrete else "continuous"
    return f"Valid choices for {spec.sight} and {kind} actions: agent={', '.join(able) or 'random'}"
