# @package _global_
# These are the values of recipe=tuned. The other recipes change them in recipe/planet/.
defaults:
  - /env: pendulum
  - /planner: cem
  - _self_
  - optional /recipe/planet@_global_: ${recipe}

steps: 2000
eval:
  every: 500

agent:
  name: planet
  _target_: worldsweep.agents.planet.agent.Planet
  data: collect # collect: the planner plays the episodes after the seed episodes. random: all are random
  seed_episodes: 5
  round_steps: 20 # between rounds of updates, while collecting
  action_noise: 0.7 # standard deviation, while collecting
  action_repeat: 2
  updates: 2000 # in the whole run
  final_share: 0.25 # of the updates, made after the last step
  batch_size: 20
  chunk_length: 12 # frames
  optimiser: soap # or adam
  learning_rate: 0.02
  schedule: cosine # with a short warm-up; or constant
  beta2: 0.99
  epsilon: 0.0001
  weight_decay: 0.22
  gradient_norm: 500
  sample_beliefs: false # whether acting and planning sample each latent, or take its mean
  start_at_rest: true # plan the first action as if the first frame had been seen twice
  vision:
    kind: patches # patches: kernels do not overlap. convolutions: every stride is 2
    bits: 8 # of each colour; the rest become noise
    zero_level: 1.0 # the brightness that is fed in as 0
    encoder_channels: [8]
    encoder_kernels: [8]
    embedding: 64
    decoder_channels: [16] # entering each layer
    decoder_kernels: [8]
  rssm:
    belief: 48 # the GRU's width
    latent: 8
    hidden: 48 # every dense layer's width
    activation: silu
    min_std: 0.1
  loss:
    pixel_weight: 3000
    average_pixels: true # or else the squared error is summed over the frame
    reward_weight: 1000
    symlog_rewards: true
    kl_weight: 10
    posterior_kl_share: 0.025 # of the KL's gradient; the prior gets all of it
    final_kl_share: 0.08 # the same, in the final share of the updates
    free_nats: 0
  value: # a Q-function, which values the last action of each plan
    enabled: false
    averaged: false # over the augmentation's views, in its targets and in planning
    hidden: 64
    discount: 0.97 # for each decision
    target_rate: 0.2 # at which the target network follows
    learning_rate: 0.01
    proposals: 5 # next actions, the best of which gives the target
    imagined_steps: 12 # after each chunk, of mostly greedy actions, which Q also learns from
