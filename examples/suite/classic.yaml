# @package _global_
defaults:
  - override /env: gym

steps: 10000
env:
  id: ${suite.task}
  action_repeat: 1

suite:
  tasks: # each with the scores that are normalised to 0 and to 1
    CartPole-v1: [0, 500]
    Acrobot-v1: [-500, 0]
    pendulum-moon:
      reference: [-1600, 0]
      overrides: env.id=Pendulum-v1 env.kwargs.g=1.6 env.action_repeat=2
