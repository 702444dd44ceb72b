# @package _global_
# The value network at recipe=tuned. The other recipes change it in recipe/value/.
defaults:
  - _self_
  - optional /recipe/value@_global_: ${recipe}

agent:
  value:
    local_layers: 4 # 3×3 convolutions, before any attention
    local_width: 24
    attention_layers: 1
    pooled_width: 32
    atoms: 2 # on [0, 1]
    start: 0.1 # Q before learning; 0.5 is no bias
    batch_size: 32
    target_every: 1 # updates
    target_rate: 0.02 # τ; 1 copies the network
    priority_exponent: 0.6 # prioritised replay's α; 0 draws uniformly
    importance_exponent: 0.4 # its β
    priority_floor: 0.001
    optimiser:
      kind: soap # or adam
      learning_rate: 0.001
      decay_share: 0.5 # of the updates, at the end, with a short warm-up; 0 is a constant rate
      epsilon: 1.0e-8
      weight_decay: 0.05
      clip: 1000 # each gradient
