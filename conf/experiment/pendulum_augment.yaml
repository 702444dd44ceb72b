# @package _global_
# Does augmentation help? As in the thesis the data are random episodes, so that all conditions learn from the same.
# Little is 15 episodes, with half the recipe's updates. 2x is twice the updates.
study: pendulum_augment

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
      plenty translate: steps=${by_recipe:40000,200000,800} augment=translate
      plenty mirror: steps=${by_recipe:40000,200000,800} augment=mirror
      plenty none 2x: steps=${by_recipe:40000,200000,800} augment=none agent.updates=${by_recipe:4000,20000,40}
      plenty mirror 2x: steps=${by_recipe:40000,200000,800} augment=mirror agent.updates=${by_recipe:4000,20000,40}
      little none: steps=${by_recipe:3000,3000,200} augment=none agent.updates=${by_recipe:1000,5000,10}
      little translate: steps=${by_recipe:3000,3000,200} augment=translate agent.updates=${by_recipe:1000,5000,10}
      little mirror: steps=${by_recipe:3000,3000,200} augment=mirror agent.updates=${by_recipe:1000,5000,10}
      little none 2x: steps=${by_recipe:3000,3000,200} augment=none agent.updates=${by_recipe:2000,10000,20}
      little mirror 2x: steps=${by_recipe:3000,3000,200} augment=mirror agent.updates=${by_recipe:2000,10000,20}
  launcher:
    reuse: [pendulum_invariance]
    report:
      primary:
        - {task: train, a: plenty none, b: plenty translate}
        - {task: train, a: plenty none, b: plenty mirror}
        - {task: train, a: plenty none 2x, b: plenty mirror 2x}
        - {task: train, a: plenty none, b: plenty none 2x}
        - {task: train, a: little none, b: little translate}
        - {task: train, a: little none, b: little mirror}
        - {task: train, a: little none 2x, b: little mirror 2x}
        - {task: train, a: little none, b: little none 2x}
