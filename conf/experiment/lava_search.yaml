# @package _global_
# The paper's Figure 8: one trained agent under each search, out of distribution. A name ends in the model calls of
# a decision. Best-first is the paper's, without memory. Every run also scores /noplan and /softmax.
study: lava_search

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
    conditions:
      cp: agent=cp
  launcher:
    reuse: [lava_ood, lava_bottleneck, lava_size]
    evaluations:
      best-first 1: eval.planner=best_first eval.planner.budget=1 eval.tasks=[ood_0.35] eval.planner.revisit=1
      best-first 5: eval.planner=best_first eval.planner.budget=5 eval.tasks=[ood_0.35] eval.planner.revisit=1
      best-first 15: eval.planner=best_first eval.planner.budget=15 eval.tasks=[ood_0.35] eval.planner.revisit=1
      random 1: eval.planner=random_search eval.planner.budget=1 eval.tasks=[ood_0.35]
      random 5: eval.planner=random_search eval.planner.budget=5 eval.tasks=[ood_0.35]
      random 15: eval.planner=random_search eval.planner.budget=15 eval.tasks=[ood_0.35]
    report:
      primary:
        - {task: ood_0.35, a: cp/best-first 5, b: cp/random 5}
      figures:
        - {task: ood_0.35, across: model calls, ways: true}
