# @package _global_
# Worlds from 6×6 to 10×10. A name ends in the size. Three seeds can decide one comparison.
study: lava_size

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
    conditions:
      cp 6: agent=cp env.size=6
      cp 8: agent=cp env.size=8
      cp 10: agent=cp env.size=10
      up 6: agent=up env.size=6
      up 8: agent=up env.size=8
      up 10: agent=up env.size=10
      ddqn 6: agent=ddqn env.size=6
      ddqn 8: agent=ddqn env.size=8
      ddqn 10: agent=ddqn env.size=10
  launcher:
    reuse: [lava_ood, lava_bottleneck, lava_search]
    report:
      primary:
        - {task: ood_0.35, a: up 8, b: cp 8}
      figures:
        - {task: train, across: world size}
        - {task: ood_0.35, across: world size}
