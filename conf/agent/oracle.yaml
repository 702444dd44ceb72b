# @package _global_
# From the true state: CEM in the true dynamics, or in lava worlds the exact values. It is not trained.
defaults:
  - /env: pendulum
  - /planner: ${when:${env},[lava,lava_turn_forward,lava_key],none,cem}

agent:
  name: oracle
  _target_: worldsweep.agents.yardsticks.Oracle
  action_repeat: ${when:${env.name},pendulum,${when:${recipe},paper,1,2},1}
