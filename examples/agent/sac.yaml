# @package _global_
defaults:
  - /env: gym
  - /planner: none
  - _self_

steps: ${by_recipe:10000,10000,200}
eval:
  every: 2000

agent:
  name: sac
  _target_: sac.Sac
  learning_rate: 0.001
  warm_up: 100
