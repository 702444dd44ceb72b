name: slurm
partition: null # null leaves each of these four to the site
account: null
qos: null
constraint: null
minutes: 240 # each job's time limit. A job that reaches it saves and is requeued
gpus: ${when:${device},cpu,0,1} # for each job; or a type and a number, such as a100:1
cpus: null # for each job; null is runs_per_job × threads
memory: null # for each job, such as 16G; null is 6G for each of its runs at once, 0 is the node's, and site asks for none
setup: [] # shell lines that start each job, such as 'module load cuda'
sbatch: {} # any other option, such as cluster.sbatch.mail-type=FAIL
runs_per_job: ${when:${device},cpu,1,4} # at once, sharing the job's GPU. Fewer, if they turn out not to fit
max_jobs: null # that you may have in the queue, in all. Jobs then take run after run
max_requeues: 100 # at the time limit
wait: false # stay until every run has ended
threads: 1 # for each run
precision: auto # auto is bfloat16 on a CPU that has it and the agent gains; or float32, bfloat16
lease_seconds: 120 # without a sign of life, after which another process may take a run over
