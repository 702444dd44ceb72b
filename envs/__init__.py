"""Batched environments on tensors. Importing this package also registers them with Gymnasium."""

import gymnasium

gymnasium.register(
    "worldsweep/PixelPendulum-v0", "worldsweep.envs.pendulum_gym:PixelPendulumEnv", max_episode_steps=200
)
gymnasium.register(
    "worldsweep/DeepMindControl-v0", "worldsweep.envs.dmc_gym:DeepMindControlEnv", order_enforce=False
)
for name, settings in {
    "Lava": {},
    "LavaTurnForward": {"turn_and_forward": True},
    "LavaKey": {"turn_and_forward": True, "key": True},
}.items():
    gymnasium.register(f"worldsweep/{name}-v0", "worldsweep.envs.lava.minigrid_env:LavaEnv", kwargs=settings)
