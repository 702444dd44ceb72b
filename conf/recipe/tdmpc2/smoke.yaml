# @package _global_
steps: 240
eval:
  every: 0

agent:
  seed_steps: 200
  seed_updates: 4
  stretch: 10
  batch_size: 8
  networks:
    encoder_width: 16
    width: 16
    latent: 16
