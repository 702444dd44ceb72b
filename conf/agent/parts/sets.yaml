# @package _global_
# What all the set agents share, at recipe=tuned. The other recipes change it in recipe/sets/.
defaults:
  - _self_
  - optional /recipe/sets@_global_: ${recipe}

steps: 250000
log_every: 100
eval:
  validation_episodes: 20
  every: 2000

agent:
  _target_: worldsweep.agents.sets.agent.SetAgent
  discount: 0.9
  warm_up: 2000 # random steps before the first update
  update_every: 24 # steps
  capacity: 1000000 # of the replay, in steps
  frame_capacity: 100000 # at most, where observations are frames
  returns: [0, 1] # the least and the greatest discounted return
  imagined_starts: null # Dyna's: replay (with a random action), or scouts (extra explorers, not counted in steps)
  exploration:
    explorers: 32
    policy: softmax # over log Q. planner: as planner= says. curious: towards events that the model has rarely seen
    temperature: 0.1
    restlessness: 1.0 # a count-based penalty: off an action's logit, for each time it was taken in this state and episode
    pull: 3.0 # of the kind of cell that has changed least often, on a curious explorer
    epsilon_final: 0.005
    epsilon_share: 0 # of the steps, over which ε falls from 1
    epsilon_evaluation: 0
  encoder:
    _target_: null # a class of your own, with its options beside it: see docs/extending.md
    features: 24
    vector: null # a width: merge all cells into one object
    ignore_noise: false # blank the channels of a cell that turn out to be unpredictable
  layer: # every transformer layer
    heads: 2 # 0 leaves out attention
    norm: pre # or post
    depth: 2 # dense layers
    hidden: 64
    relative: true # rotary embeddings and a penalty on distance
    distance_penalty: 1.0 # for each cell, in the first head; each other head has a quarter of the one before
    window: null # the farthest that relative attention reaches, in cells; null is no limit
    tail: edges # what an object is told of its place: edges, learned (for one size of world) or none
    pooling: max # or mean
