# @package _global_
# The authors' code at commit e9f5932, with their single-task model, size 5. docs/tdmpc2.md has the other sizes.
eval:
  every: 50000

agent:
  seed_updates: null
  updates_per_decision: 1
  stretch: null
  batch_size: 256
  policy_latents: 4
  target_rate: 0.01
  optimiser: adam
  learning_rate: 0.0003
  encoder_rate: 0.3
  schedule: constant
  beta2: 0.999
  weight_decay: 0
  networks:
    encoder_width: 256
    width: 512
    latent: 512
    q_heads: 5
    bins: 101
    activation: mish
    dropout: 0.01
  vision:
    layers: [[32, 7, 2], [32, 5, 2], [32, 3, 2], [32, 3, 1]]
    augment_acting: true
