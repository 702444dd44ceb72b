# @package _global_
# Six DeepMind Control tasks from state, at 100,000 steps.
defaults:
  - override /env: dmc

steps: ${by_recipe:100000,100000,400}
env:
  task: ${suite.task}

suite:
  tasks: # each with the scores that are normalised to 0 and to 1
    cartpole-swingup: [0, 1000]
    cheetah-run: [0, 1000]
    finger-spin: [0, 1000]
    pendulum-swingup: [0, 1000]
    reacher-hard: [0, 1000]
    walker-walk: [0, 1000]
