# @package _global_
# Uniformly random actions. It is not trained.
defaults:
  - /env: pendulum
  - /planner: none

agent:
  name: random
  _target_: worldsweep.agents.yardsticks.Random
