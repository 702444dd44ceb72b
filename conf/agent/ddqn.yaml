# @package _global_
# The encoder and the value network alone.
defaults:
  - /env: lava
  - /planner: none
  - /agent/parts/sets
  - /agent/parts/value
  - _self_

agent:
  name: ddqn
