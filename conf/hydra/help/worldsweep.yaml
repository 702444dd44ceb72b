app_name: worldsweep
header: ""
footer: ""
template: |
  worldsweep: does this change to a model-based agent really help?

    worldsweep agent=planet env=pendulum seed=0                  one run
    worldsweep -m study=aug augment=none,mirror 'seed=range(5)'  a sweep; run it again to resume
    worldsweep report results/aug                                its tables and page

  `python launch.py` is the same program. --cfg job shows a config, and --hydra-help Hydra's flags.

  == Groups (group=choice) ==
  $APP_CONFIG_GROUPS
  == Settings (key.subkey=value) ==
  $CONFIG
