# @package _global_
# Conscious Planning with another bottleneck.
defaults: [cp, _self_]

agent:
  name: spotlight
  model:
    bottleneck:
      _target_: spotlight.Spotlight
      size: 9
