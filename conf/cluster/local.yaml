name: local
workers: null # runs at once. null is as many as the cores allow, and as fit on the GPUs, up to 8 on each
threads: 1 # for each run
precision: auto # auto is bfloat16 on a CPU that has it and the agent gains; or float32, bfloat16
lease_seconds: 120 # without a sign of life, after which another process may take a run over
