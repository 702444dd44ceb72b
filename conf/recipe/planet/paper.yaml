# @package _global_
# van Bree (2021). env.resolution=32 gives its downscaled model, and agent.data=collect Hafner's loop.
steps: 200000
eval:
  every: 1000

agent:
  data: random
  seed_episodes: 5
  seed_steps: null
  round_steps: 200
  action_noise: 0.3
  action_repeat: ${by_env:1,${oc.select:env.action_repeat,1}}
  updates_per_step: ${by_env:null,0.05}
  updates: ${per_step:${agent.updates_per_step},10000}
  final_share: 0.001
  batch_size: 32
  chunk_length: ${when:${agent.data},random,${by_env:201,50},50} # 201 frames are a whole episode
  balance: 0
  optimiser: adam
  learning_rate: 0.001
  schedule: constant
  beta2: 0.999
  epsilon: 0.0001
  weight_decay: 0
  gradient_norm: 1000
  sample_beliefs: true
  start_at_rest: false
  vision:
    kind: convolutions
    bits: 5
    zero_level: 0.5
    encoder_channels: ${when:${env.resolution},32,[32,64,64],[32,64,128,256]}
    encoder_kernels: ${when:${env.resolution},32,[5,4,4],[5,4,4,4]}
    embedding: ${when:${env.resolution},32,256,1024}
    decoder_channels: ${when:${env.resolution},32,[256,128,32],[1024,128,64,32]}
    decoder_kernels: ${when:${env.resolution},32,[5,6,6],[5,5,6,6]}
  rssm:
    belief: ${when:${env.resolution},32,32,200}
    latent: ${when:${env.resolution},32,16,30}
    hidden: ${when:${env.resolution},32,32,200}
    activation: relu
    min_std: 0.1
  loss:
    pixel_weight: 1
    vector_weight: 1
    end_weight: 1
    average_pixels: false
    reward_weight: 1
    symlog_rewards: false
    kl_weight: 1
    posterior_kl_share: 1
    final_kl_share: 1
    free_nats: 3
  value:
    enabled: false
    hidden: 200
    discount: 0.985
    target_rate: 0.05
    learning_rate: 0.001
    imagined_steps: 0
