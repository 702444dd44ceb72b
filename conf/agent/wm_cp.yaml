# @package _global_
# CP in two stages: first the model, from random steps, and then the values.
defaults:
  - /env: lava
  - /planner: best_first
  - /agent/parts/sets
  - /agent/parts/value
  - /agent/parts/model
  - _self_

agent:
  name: wm_cp
  model:
    every: 1
    first_share: ${when:${recipe},paper,0.4,0.25}
