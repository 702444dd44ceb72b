# @package _global_
# Seconds a run, for trying a sweep. Nothing is learned.
recipe: smoke
eval:
  episodes: 3
  validation_episodes: 2
