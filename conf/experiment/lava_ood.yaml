# @package _global_
# The paper's Figures 6 and 7: its seven agents, and cp_graph.
study: lava_ood

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(5)
    conditions:
      cp: agent=cp
      up: agent=up
      wm_cp: agent=wm_cp
      ddqn: agent=ddqn
      dyna: agent=dyna
      dyna_star: agent=dyna_star
      noset: agent=noset
      cp_graph: agent=cp_graph
  launcher:
    reuse: [lava_bottleneck, lava_search, lava_size]
    report:
      baseline: cp
      primary:
        - {task: ood_0.35, a: cp, b: up}
        - {task: ood_0.35, a: cp, b: wm_cp}
        - {task: ood_0.35, a: cp, b: ddqn}
        - {task: ood_0.35, a: cp, b: dyna}
        - {task: ood_0.35, a: cp, b: noset}
        - {task: ood_0.35, a: cp, b: cp_graph}
        - {task: ood_0.35, a: cp, b: cp/softmax}
        - {task: ood_0.35, a: cp, b: cp/noplan}
        - {task: ood_0.35, a: cp, b: cp/best_first}
        - {task: ood_0.35, a: cp, b: ddqn/softmax}
        - {task: ood_0.35, a: ddqn, b: dyna_star}
        - {task: train, a: cp, b: up}
        - {task: train, a: cp, b: ddqn}
