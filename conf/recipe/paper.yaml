# @package _global_
# As published.
recipe: paper
eval:
  episodes: 20
