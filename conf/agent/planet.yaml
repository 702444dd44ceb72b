# @package _global_
# These are the values of recipe=tuned. The other recipes change them in recipe/planet/.
# ${by_env:a,b} is b with env=gym and env=dmc.
defaults:
  - /env: pendulum
  - /planner: cem
  - _self_
  - optional /recipe/planet@_global_: ${recipe}

steps: ${by_env:5000,10000}
eval:
  every: ${by_env:500,1000}

agent:
  name: planet
  _target_: worldsweep.agents.planet.agent.Planet
  data: collect # collect: the planner plays the episodes after the seed episodes. random: all are random
  seed_episodes: 14
  seed_steps: ${by_env:null,1000} # random steps, in place of seed_episodes whole episodes
  round_steps: 20 # between rounds of updates, while collecting
  action_noise: 0.35 # standard deviation, while collecting
  epsilon_greedy: 0.1 # the share of discrete actions that are random, while collecting
  action_repeat: ${by_env:${when:${env.name},pendulum,2,1},${oc.select:env.action_repeat,1}}
  explorers: 1 # training episodes that are played side by side, while collecting
  updates_per_step: ${by_env:null,${when:${env.name},dmc,0.25,0.5}} # null keeps the updates fixed, whatever the steps
  updates: ${per_step:${agent.updates_per_step},${by_env:2000,5000}} # in the whole run; setting it overrides the rate
  final_share: 0.25 # of the updates, made after the last step
  capacity: 1000000 # of the replay, in frames; the oldest make way
  batch_size: 20
  chunk_length: 12 # the sequence length, in frames
  balance: ${when:${agent.data},random,0.5,0} # 0 draws chunks uniformly, and 1 draws each level of reward equally often
  optimiser: soap # or adam
  learning_rate: 0.02
  schedule: cosine # with a short warm-up; or constant
  beta2: 0.99
  epsilon: 0.0001
  weight_decay: 0.22
  gradient_norm: 500 # gradient clipping
  sample_beliefs: false # whether acting and planning sample each latent, or take its mean
  start_at_rest: true # plan the first action as if the first frame had been seen twice
  ends: true # a continue head: learn where episodes terminate, if they can, and plan with that
  vision: # of frames. Vectors pass through one hidden layer, as wide as the embedding
    kind: patches # patches: kernels do not overlap. convolutions: every stride is 2
    bits: 8 # of each colour; the rest become noise
    zero_level: 1.0 # the brightness that is fed in as 0
    encoder_channels: [16]
    encoder_kernels: [8]
    embedding: 64
    decoder_channels: [16] # entering each layer
    decoder_kernels: [8]
  rssm:
    belief: 48 # the deterministic state h, which is the GRU's width
    latent: 8 # the stochastic state s
    hidden: 48 # every dense layer's width
    activation: silu
    min_std: 0.1
  loss:
    pixel_weight: 12000
    vector_weight: 300 # in its place, for vectors
    average_pixels: true # or else the squared error is summed over the frame
    reward_weight: 1000
    end_weight: 100
    symlog_rewards: true
    kl_weight: 10
    posterior_kl_share: 0.025 # KL balancing: the posterior's share of the KL's gradient; the prior gets all of it
    final_kl_share: ${when:${agent.data},random,0.2,0.08} # the same, in the final share of the updates
    free_nats: 0
  value: # a Q-function, which values the last action of each plan
    enabled: ${by_env:false,true}
    averaged: false # over the augmentation's views, in its targets and in planning
    hidden: 64
    discount: ${when:${env.name},pendulum,0.97,0.985} # for each decision, which on Pendulum is of two steps
    target_rate: 0.2 # τ, at which the target network follows
    learning_rate: 0.01
    proposals: 5 # next actions, the best of which gives the target
    imagined_steps: 12 # after each chunk, of mostly greedy actions, which Q also learns from
  # Classes of your own, with their options beside them. docs/extending.md says what each is given.
  world_model:
    _target_: null
  encoder:
    _target_: null
  decoder:
    _target_: null
  losses: {} # terms to add to the model's loss, by name
