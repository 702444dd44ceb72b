seed: 0
steps: 0
study: format1_value
root: .
device: auto
fast: true
code: same
recipe: smoke
log_every: 50
checkpoint_every: 30.0
eval:
  episodes: 3
  validation_episodes: 2
  every: 0
  seed: 0
  planner: {}
  env: {}
  tasks: null
  controls: true
cluster:
  name: local
  threads: 1
  precision: auto
  lease_seconds: 120.0
  workers: null
wandb:
  mode: disabled
  project: worldsweep
  entity: null
  tags: []
agent:
  name: random
  _target_: worldsweep.agents.yardsticks.Random
env:
  name: pendulum
  _target_: worldsweep.envs.pendulum.Pendulum
  resolution: 16
augment:
  name: none
  _target_: worldsweep.augment.base.Augmentation
planner:
  name: none
  _target_: worldsweep.planners.base.Planner
