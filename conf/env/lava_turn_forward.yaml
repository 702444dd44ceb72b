defaults:
  - lava
  - _self_

name: lava_turn_forward
turn_and_forward: true
