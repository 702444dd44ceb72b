# @package _global_
# Two MiniGrid tasks in the stock partial view, at 100,000 steps.
defaults:
  - override /env: gym

steps: ${by_recipe:100000,100000,768}
env:
  id: ${suite.task}
  view: partial

suite:
  tasks: # each with the scores that are normalised to 0 and to 1
    MiniGrid-DoorKey-5x5-v0: [0, 1]
    MiniGrid-Unlock-v0: [0, 1]
