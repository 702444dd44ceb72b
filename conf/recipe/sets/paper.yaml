# @package _global_
# Zhao et al. (2021), and their code where the paper is silent.
steps: 2500000
log_every: 1000
eval:
  every: 25000

agent:
  discount: 0.99
  warm_up: ${when:${agent.value.priority_exponent},0,50000,20000}
  update_every: 4
  exploration:
    explorers: 8
    policy: planner
    restlessness: 0
    epsilon_final: 0.01
    epsilon_share: 0.4
    epsilon_evaluation: 0.001
  layer:
    heads: 8
    norm: post
    depth: 3
    relative: false
    tail: learned
    pooling: mean
