# @package _global_
steps: 768
log_every: 4
eval:
  every: 10

agent:
  warm_up: 128
