# @package _global_
# These are the values of recipe=tuned. The other recipes change them in recipe/tdmpc2/.
defaults:
  - /env: pendulum
  - /planner: mppi
  - _self_
  - optional /recipe/tdmpc2@_global_: ${recipe}
  - override /augment: shift_if_frames

steps: ${by_env:10000,100000}
log_every: 250
eval:
  every: 5000

agent:
  name: tdmpc2
  _target_: worldsweep.agents.tdmpc2.agent.Tdmpc2
  action_repeat: ${by_env:${when:${env.name},pendulum,2,1},${oc.select:env.action_repeat,1}}
  explorers: 1 # training episodes that are played side by side
  seed_steps: null # at random. null is five episodes, but from 1,000 to 5,000 decisions
  seed_updates: 1000 # made at once after them. null is one for each of their decisions
  updates_per_decision: 0.5
  action_noise: 0 # standard deviation, while collecting, beyond the planner's own
  stretch: 50 # decisions that join the replay at once. null is a whole episode
  capacity: 1000000 # of the replay, in observations; the oldest make way
  batch_size: ${when:${oc.select:env.pixels,${env.name}},[true,pendulum],32,128} # fewer of frames
  horizon: 3 # steps that the model is rolled forward, in training and in planning
  policy_latents: 1 # how many of each rollout's latents the policy learns from
  discount: null # for each decision. null is 1 − 5 / an episode's decisions, within 0.95 and 0.995
  target_rate: 0.03 # τ, at which the target networks follow
  optimiser: soap # or adam
  learning_rate: 0.002
  encoder_rate: 1 # the encoder's share of the learning rate
  schedule: trapezoid # a short warm-up, and a linear decay over the last 30%; or constant
  beta2: 0.99
  weight_decay: 0.01
  gradient_norm: 20 # gradient clipping
  ends: true # a termination head: learn where episodes terminate, if they can, and plan with that
  networks:
    encoder_width: 128 # for vectors
    encoder_layers: 2
    width: 128 # of every other hidden layer
    latent: 64
    q_heads: 2
    simplex: 8 # the size of each of SimNorm's groups
    bins: 41 # of rewards and values
    bound: 10 # of the bins, in symlog
    activation: silu # or mish
    dropout: 0 # in the first layer of each Q head
  vision:
    stack: ${when:${oc.select:env.frame_stack,1},1,3,1} # frames that it sees at once
    layers: [[16, 4, 4], [32, 3, 2]] # the channels, kernel and stride of each convolution
    augment_acting: false # whether frames are also shifted at random when it acts
  loss:
    consistency: 20
    reward: 0.1
    value: 0.1
    termination: 1
    entropy: 0.0001
    decay: 0.5 # λ: step t of a rollout has the weight λ^t
  # Classes of your own, with their options beside them. docs/extending.md says what each is given.
  encoder:
    _target_: null
  losses: {} # terms to add to the model's loss, by name
