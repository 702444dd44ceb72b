# @package _global_
# DDQN whose every batch is doubled with transitions that CP's model imagines.
defaults:
  - /env: lava
  - /planner: none
  - /agent/parts/sets
  - /agent/parts/value
  - /agent/parts/model
  - _self_

agent:
  name: dyna
  imagined_starts: ${when:${recipe},paper,scouts,replay}
  value:
    priority_exponent: ${when:${recipe},paper,0,0.6}
  model:
    encoder: ${when:${recipe},paper,raw,own}
    predict_action: false
