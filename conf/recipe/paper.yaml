# @package _global_
# As published.
recipe: paper
