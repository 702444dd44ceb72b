app_name: worldsweep
header: ""
footer: ""
template: |
  worldsweep: does this change to a model-based agent really help?

    worldsweep agent=planet env=pendulum seed=0                  one run
    worldsweep -m study=aug augment=none,mirror 'seed=range(5)'  a sweep; run it again to resume
    worldsweep -m ... cluster=slurm cluster.partition=gpu        the same, as SLURM jobs
    worldsweep decide study=aug augment=none,mirror              add seeds until the answer is in
    worldsweep env=gym env.id=CartPole-v1                        any Gymnasium environment
    worldsweep experiment=lava_ood                               one of the papers' experiments
    worldsweep status results/aug                                every run's state, and why
    worldsweep report results/aug                                its tables and page
    worldsweep evaluate results/aug eval.seed=1                  other scores, without training
    worldsweep cancel results/aug                                stop its jobs; they save first
    worldsweep sync results/aug                                  copy it to W&B
    worldsweep check --config-dir mine agent=mine                test an agent of your own
    worldsweep completion                                        Tab completion for your shell
    worldsweep bench                                             how fast this machine is

  `python launch.py` is the same program. Each command has its own --help.
  --cfg job shows a config, and --hydra-help Hydra's flags.

  == Groups (group=choice) ==
  $APP_CONFIG_GROUPS
  == Settings (key.subkey=value) ==
  $CONFIG
