# @package _global_
# Unconscious Planning: the model works on all objects.
defaults:
  - /env: lava
  - /planner: best_first
  - /agent/parts/sets
  - /agent/parts/value
  - /agent/parts/model
  - _self_

agent:
  name: up
  model:
    bottleneck:
      kind: none
