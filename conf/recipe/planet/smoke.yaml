# @package _global_
steps: 400
log_every: 5
eval:
  every: 10

agent:
  seed_episodes: 1
  seed_steps: ${by_env:null,200}
  updates_per_step: null
  updates: ${per_step:${agent.updates_per_step},20}
  batch_size: 8
