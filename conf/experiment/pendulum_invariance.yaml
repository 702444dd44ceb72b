# @package _global_
# How far apart a model predicts the rewards of a random episode and of its mirror image.
study: pendulum_invariance

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      agent: planet
      agent.data: random
      env.resolution: 32
      seed: range(10)
    conditions:
      plenty none: steps=${by_recipe:40000,200000,800} augment=none
      plenty mirror: steps=${by_recipe:40000,200000,800} augment=mirror
      little none: steps=${by_recipe:3000,3000,200} augment=none agent.updates=${by_recipe:1000,5000,10}
      little mirror: steps=${by_recipe:3000,3000,200} augment=mirror agent.updates=${by_recipe:1000,5000,10}
  launcher:
    reuse: [pendulum_augment]
    report:
      metric: test/train/model/mirror_gap
      primary:
        - {task: train, a: plenty none, b: plenty mirror}
        - {task: train, a: little none, b: little mirror}
