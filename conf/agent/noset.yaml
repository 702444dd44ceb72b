# @package _global_
# UP on one vector instead of a set.
defaults:
  - /env: lava
  - /planner: best_first
  - /agent/parts/sets
  - /agent/parts/value
  - /agent/parts/model
  - _self_

agent:
  name: noset
  encoder:
    vector: 256
  layer:
    heads: 0
    tail: none
  value:
    local_layers: 0
    attention_layers: 0
    pooled_width: 64
  model:
    bottleneck:
      kind: none
    overview: false
    screening: false
    discrete: false
    every: 1
    outcome_layers: 0
    predict_action: false
