# @package _global_
# Dyna with the true environment as its model.
defaults:
  - /env: lava
  - /planner: none
  - /agent/parts/sets
  - /agent/parts/value
  - _self_

agent:
  name: dyna_star
  _target_: worldsweep.agents.sets.agent.DynaStar
  imagined_starts: ${when:${recipe},paper,scouts,replay}
