defaults:
  - lava_turn_forward
  - _self_

name: lava_key
key: true
