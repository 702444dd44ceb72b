# @package _global_
# Does the bottleneck help? A name ends in the number of slots. Three seeds can decide one comparison.
study: lava_bottleneck

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
    conditions:
      top-k 4: agent=cp agent.model.bottleneck.size=4
      top-k 8: agent=cp
      top-k 16: agent=cp agent.model.bottleneck.size=16
      soft 8: agent=cp agent.model.bottleneck.attention=soft
      none: agent=up
  launcher:
    reuse: [lava_ood, lava_search, lava_size]
    report:
      baseline: none
      primary:
        - {task: ood_0.35, a: none, b: top-k 8}
      figures:
        - {task: ood_0.35, across: slots}
