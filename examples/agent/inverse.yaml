# @package _global_
# PlaNet with one more loss.
defaults: [planet, _self_]

agent:
  name: inverse
  losses:
    inverse:
      _target_: inverse.InverseDynamics
      weight: 10
      warm_up: 0.2 # the share of the updates over which its weight rises from 0
