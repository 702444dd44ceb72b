# These are the values of recipe=tuned. The other recipes change them in recipe/mppi/.
defaults:
  - _self_
  - optional /recipe/mppi@_here_: ${recipe}

name: mppi
_target_: worldsweep.planners.mppi.Mppi
horizon: ${oc.select:agent.horizon,${when:${env.name},pendulum,12,20}} # decisions; the agent's own, if it has one
iterations: 2 # and two more with 20 or more action dimensions
candidates: 64
proposals: 8 # of the candidates, which the agent's policy draws if it has one
elites: 8
temperature: 0.5 # it multiplies the returns, so a higher one is greedier
min_std: 0.05 # in halves of an action's range
max_std: 1.0 # at which each decision starts
policy_share: 0.5 # how far the search starts from the last plan towards the proposals' mean
drawn: true # act by one elite, drawn by its weight; or else by their mean
