name: annealing
_target_: annealing.Annealing
horizon: 12
rounds: 2
candidates: 64
std: 0.5 # of the first round's noise, as a share of the range of an action
