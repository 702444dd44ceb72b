name: local
workers: null # runs at once. null is one for each GPU, or else as many as the cores allow
threads: 1 # for each run
precision: auto # auto is bfloat16 where the hardware has it and the agent gains; or float32, bfloat16
lease_seconds: 120 # without a sign of life, after which another process may take a run over
