iterations: 1
candidates: 16
proposals: 2
elites: 4
