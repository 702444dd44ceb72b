# @package _global_
# Conscious Planning: a model with a bottleneck of slots, and tree search.
defaults:
  - /env: lava
  - /planner: best_first
  - /agent/parts/sets
  - /agent/parts/value
  - /agent/parts/model
  - _self_

agent:
  name: cp
