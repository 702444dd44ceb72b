app_name: worldsweep
header: ""
footer: ""
template: |
  worldsweep tests whether a change to a model-based RL agent really helps.

    worldsweep agent=planet env=pendulum seed=0                  train one run
    worldsweep -m study=aug augment=none,mirror 'seed=range(5)'  sweep or resume
    worldsweep report results/aug                                compare the runs

  Commands (each has its own --help):
    report    tables, tests and figures      decide  add seeds until it is decided
    status    the state of every run         cancel  stop a study; its runs save
    evaluate  new scores without training    check   test parts of your own
    sync      copy a study to W&B            bench   time this machine
    doctor    try the GPU and the cluster    completion  set up Tab completion

  Choices (the default comes first; env follows the agent):
    agent=    planet tdmpc2 cp up ddqn wm_cp dyna dyna_star noset cp_graph oracle random
    env=      pendulum lava lava_key lava_turn_forward gym (env.id=) dmc (env.task=)
    suite=    none dmc dmc_pixels minigrid
    augment=  none mirror translate mirror_translate shift
    recipe=   tuned paper smoke              cluster=  local slurm

  Other settings include steps=, planner=, experiment=, init= and wandb.mode=.
  Add --cfg job --resolve to see every setting, and --config-dir to use your own.
