# @package _global_
# The paper's other worlds. Three seeds can decide one comparison.
study: lava_variants

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
      eval.tasks: "[train,ood_0.35]"
    conditions:
      cp turn-and-forward: agent=cp env=lava_turn_forward
      up turn-and-forward: agent=up env=lava_turn_forward
      ddqn turn-and-forward: agent=ddqn env=lava_turn_forward
      cp key: agent=cp env=lava_key
      up key: agent=up env=lava_key
      ddqn key: agent=ddqn env=lava_key
      cp distraction: agent=cp env=lava env.distraction=true
      up distraction: agent=up env=lava env.distraction=true
      ddqn distraction: agent=ddqn env=lava env.distraction=true
  launcher:
    report:
      primary:
        - {task: lava_turn_forward ood_0.35, a: ddqn turn-and-forward, b: cp turn-and-forward}
