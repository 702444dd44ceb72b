# The agent brings its home environment, its planner and its budget of steps.
defaults:
  - _self_
  - augment: none
  - agent: planet
  - suite: none
  - recipe: tuned
  - cluster: local
  - experiment: null
  - override hydra/sweeper: worldsweep
  - override hydra/launcher: worldsweep
  - override hydra/help: worldsweep
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
steps: 0 # environment steps for training, repeats counted
init: null # the folder of a condition or a run, from whose weights each seed starts
study: default
root: results
device: auto # auto, cpu or cuda
fast: true # false is plain eager float32
code: same # when code or defaults have changed since the stored runs: same (stop), accept or redo
log_every: 50 # updates
checkpoint_every: null # seconds. null is 30, or 0.3 for each run of a SLURM sweep of over 100

suite:
  task: null # null is each of the suite's tasks
  tasks: null # which the suite's file lists

eval:
  # Test episodes for each task, played once when training ends.
  episodes: ${when:${oc.select:env.name,none},[lava,lava_turn_forward,lava_key],200,${when:${oc.select:env.name,none},dmc,10,${when:${recipe},paper,20,50}}}
  validation_episodes: 5
  every: 0 # updates between validations; 0 validates only at the end
  seed: 0
  planner: {} # changes for evaluation only, such as eval.planner.horizon=20
  env: {}
  tasks: null # null is all that the environment has; or a list, such as [train,ood_0.35]
  controls: true # also score the main tasks in the agent's other ways of acting

wandb:
  mode: disabled # online, offline or disabled
  project: worldsweep
  entity: null # null is your default
  tags: []

# Runs have folders of their own, so Hydra makes none.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${root}/${study} # where a sweeper plugin leaves its results
  job:
    name: worldsweep
    chdir: false
