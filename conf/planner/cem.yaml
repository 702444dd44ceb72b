# These are the values of recipe=tuned. The other recipes change them in recipe/cem/.
defaults:
  - _self_
  - optional /recipe/cem@_here_: ${recipe}

name: cem
_target_: worldsweep.planners.cem.Cem
horizon: ${when:${env.name},pendulum,12,20} # decisions, which on Pendulum are of two steps each
iterations: 3
candidates: 48
elites: 4
initial_std: ${by_env:1.5,0.75}
warm_start: true # begin from the last decision's plan, not from zero
averaged: false # score each candidate in all the augmentation's views of the episode, and average
shared_noise: true # where a model samples, the candidates of one round get the same draws
