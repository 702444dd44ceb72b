# @package _global_
# CP's world model at recipe=tuned. The other recipes change it in recipe/model/.
defaults:
  - _self_
  - optional /recipe/model@_global_: ${recipe}

agent:
  losses: {} # terms of your own to add to the model's loss, by name: see docs/extending.md
  model:
    _target_: null # a class of your own, with its options beside it
    bottleneck:
      _target_: null # likewise, in place of the kind
      kind: slots # slots, picked (whole objects) or none
      size: 8
      attention: top_k # of the slots; or soft
      integration: mlp # of the slots; or linear
      guided: true # also train the selection to find the objects that change
      focus: 1.0 # the weight of a loss on whatever else the slots attend to, if guided
    encoder: shared # with the value network; own; or raw, the cells' numbers
    overview: true # tell every object which kinds of object there are
    discrete: true # predictions snap to the nearest kind of cell, and learn by cross-entropy instead of L2. Not with frames
    residual: true # predict the change of each object
    dynamics_weight: 1.0
    outcome_layers: 0 # of attention, in the head for reward and termination
    snapped_outcome: true # with no bottleneck, that head reads the next cells, and not their raw prediction
    reward_atoms: 3
    predict_action: false
    batch_size: 32 # drawn by rarity and surprise; null shares the value network's batch
    screening: true # measure the surprise of each new step at once, and not only when it is first drawn
    every: 2 # updates
    every_on_frames: 1 # in its place, where observations are frames
    first_share: 0 # of the steps: random ones that train the model and encoder alone, which then freeze
    optimiser:
      kind: soap
      learning_rate: 0.003
      decay_share: 0.5
      epsilon: 1.0e-8
      weight_decay: 0.05
      clip: 1000
