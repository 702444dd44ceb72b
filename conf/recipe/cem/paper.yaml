horizon: 12
iterations: 10
candidates: 100
elites: 10
initial_std: 1.0
warm_start: false
