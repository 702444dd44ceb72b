# @package _global_
# A model that is exact out of distribution, searched all the way to the reward. It has no value network.
# No paper describes it, so recipe=paper is the same as recipe=tuned.
defaults:
  - /env: lava
  - /planner: graph
  - /agent/parts/sets
  - /agent/parts/model
  - override /recipe/sets@_global_: null
  - override /recipe/model@_global_: null
  - _self_

steps: ${when:${recipe},smoke,768,20000}
eval:
  every: 0

agent:
  name: cp_graph
  discount: 0.99
  warm_up: ${when:${recipe},smoke,128,500}
  update_every: ${when:${recipe},smoke,32,10}
  exploration:
    policy: curious
    epsilon_final: 0.02
  layer:
    window: 2
  encoder:
    ignore_noise: true
  model:
    bottleneck:
      kind: picked
    every: 1
