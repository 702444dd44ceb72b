# @package _global_
agent:
  value:
    local_layers: 0
    attention_layers: 3
    pooled_width: 64
    atoms: 4
    start: 0.5
    batch_size: 64
    target_every: 2000 # 8000 steps
    target_rate: 1
    priority_floor: 0.0001
    optimiser:
      kind: adam
      learning_rate: 0.00025
      decay_share: 0
      epsilon: 0.00015
      weight_decay: 0
      clip: 1
