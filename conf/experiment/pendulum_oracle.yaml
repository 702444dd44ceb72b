# @package _global_
# The thesis's upper bound: CEM in the true dynamics. A name ends in the horizon, in decisions.
study: pendulum_oracle

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      agent: oracle
      seed: range(10)
    conditions:
      16 candidates 3: planner.candidates=16 planner.horizon=3
      16 candidates 6: planner.candidates=16 planner.horizon=6
      16 candidates 12: planner.candidates=16 planner.horizon=12
      16 candidates 20: planner.candidates=16 planner.horizon=20
      100 candidates 3: planner.candidates=100 planner.horizon=3
      100 candidates 6: planner.candidates=100 planner.horizon=6
      100 candidates 12: planner.candidates=100 planner.horizon=12
      100 candidates 20: planner.candidates=100 planner.horizon=20
  launcher:
    report:
      baseline: 100 candidates 12
      primary:
        - {task: train, a: 100 candidates 12, b: 100 candidates 6}
        - {task: train, a: 100 candidates 12, b: 100 candidates 20}
        - {task: train, a: 100 candidates 12, b: 16 candidates 12}
      figures:
        - {task: train, across: horizon}
