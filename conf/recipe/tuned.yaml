# @package _global_
# The best settings we know.
recipe: tuned
