iterations: 6
candidates: 512
proposals: 24
elites: 64
max_std: 2.0
policy_share: 0
