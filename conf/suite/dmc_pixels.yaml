# @package _global_
# The tasks of suite=dmc, from frames of 64×64 pixels.
defaults:
  - dmc
  - _self_

env:
  pixels: true
