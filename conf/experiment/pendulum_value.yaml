# @package _global_
# A horizon too short to swing up, in training and in the test. The oracle has the full one.
# /averaged is augmentation at planning time.
study: pendulum_value

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.resolution: 32
      seed: range(10)
    conditions:
      no Q: agent=planet augment=mirror planner.horizon=3
      Q: agent=planet augment=mirror planner.horizon=3 agent.value.enabled=true
      averaged Q: agent=planet augment=mirror planner.horizon=3 agent.value.enabled=true agent.value.averaged=true
      oracle: agent=oracle
  launcher:
    evaluations:
      averaged: eval.planner.averaged=true
    report:
      baseline: no Q
      primary:
        - {task: train, a: no Q, b: Q}
        - {task: train, a: Q, b: averaged Q}
        - {task: train, a: Q, b: Q/averaged}
        - {task: train, a: Q, b: oracle}
