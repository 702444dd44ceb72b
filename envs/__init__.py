"""Batched environments on tensors. Importing this package also registers them with Gymnasium."""

import gymnasium

gymnasium.register(
    "worldsweep/PixelPendulum-v0", "worldsweep.envs.pendulum_gym:PixelPendulumEnv", max_episode_steps=200
)
