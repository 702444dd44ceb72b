# @package _global_
agent:
  model:
    bottleneck:
      integration: linear
      guided: false
      focus: 0
    overview: false
    discrete: false
    residual: false
    outcome_layers: 1
    snapped_outcome: false
    reward_atoms: 2
    predict_action: true
    batch_size: null
    screening: false
    every: 1
    optimiser:
      kind: adam
      learning_rate: 0.00025
      decay_share: 0
      epsilon: 0.00015
      weight_decay: 0
      clip: 1
