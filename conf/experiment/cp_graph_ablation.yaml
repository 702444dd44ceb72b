# @package _global_
# What each part of cp_graph is worth. The first condition is the whole agent.
study: cp_graph_ablation

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      agent: cp_graph
      steps: 20000,10000
      seed: range(3)
      eval.tasks: "[train,ood_0.35,ood_0.55]"
      eval.episodes: 100
    conditions:
      - ""
      - agent.model.bottleneck.kind=none
      - agent.model.bottleneck.kind=slots
      - agent.model.discrete=false
      - agent.layer.relative=false agent.layer.tail=learned
      - agent.layer.distance_penalty=0
      - agent.exploration.epsilon_final=1
