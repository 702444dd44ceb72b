horizon: 4
iterations: 1
candidates: 16
elites: 4
