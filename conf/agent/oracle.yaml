# @package _global_
# The planner in the true dynamics, from the true state. It is not trained.
defaults:
  - /env: pendulum
  - /planner: cem

agent:
  name: oracle
  _target_: worldsweep.agents.yardsticks.Oracle
  action_repeat: ${when:${recipe},paper,1,2}
