# The shipped WCog-VLA, from the simulator alone.
planner: wcog
size: nano
model:
  backbone: simulator
  grammar: compact
  pose_code: accelerations
  instruction: ""
  history_s: [-0.5]
  agents: 4
  cameras:
    - {name: front, width: 144, height: 48, focal_px: 84, centre_px: [71.5, 19]}
    - {name: front_left, width: 144, height: 48, focal_px: 108, centre_px: [71.5, 17], yaw_deg: 55, required: false}
    - {name: front_right, width: 144, height: 48, focal_px: 108, centre_px: [71.5, 17], yaw_deg: -55, required: false}
    - {name: back_left, width: 144, height: 48, focal_px: 108, centre_px: [71.5, 17], yaw_deg: 110, required: false}
    - {name: back_right, width: 144, height: 48, focal_px: 108, centre_px: [71.5, 17], yaw_deg: -110, required: false}
    - {name: back, width: 144, height: 48, focal_px: 70, centre_px: [71.5, 19], yaw_deg: 180, required: false}
  perception: {width: 48, heads: 4, cells: 24, range_m: 36, heights_m: [0.1, 1.0], points: 2, encoder_layers: 1, decoder_layers: 2, queries: 144, tracks: 8, birth_score: 0.3}
  denoiser: {width: 64, heads: 2, encoder_blocks: 2, decoder_blocks: 2, aligned_block: 2, latent: 16, temperature: 0.1}
data:
  - {path: "sim:0:900", driver: disturbed, every_s: 0.6}
validation: 0.03
checkpoint_s: 60
stages:
  - &pixels {task: pretrain, steps: 2500, batch: 64, optimiser: muon, learning_rate: 3.0e-3, warmup: 0.03}
  - {<<: *pixels, train: [vision, perception], steps: 1500, batch: 24, micro_batch: 8}
  - {<<: *pixels, task: perception, steps: 2000, batch: 24, micro_batch: 12, learning_rate: 2.0e-3}
  - {task: vae, steps: 400, batch: 128, learning_rate: 3.0e-3}
  - &both
    <<: *pixels
    task: joint
    steps: 3000
    batch: 32
    mixture: {trajectory: 7, reasoning: 1}
    level_spread: 2
    discount: 0.8
    verdict_weight: 8
    draws: 4
    ego_weight: 4
    objective: velocity
    horizon_discount: 0.85
    diffusion_weight: 4
  # With its own mistakes, in the families that it finds hard.
  - <<: *both
    families: [braking-lead, blocked-lane, turn, roundabout]
    own_episodes: "3000:3240"
    steps: 2400
    learning_rate: 1.5e-3
  - {<<: *both, own_actions: true, mixture: {trajectory: 1, reasoning: 1}, steps: 250, learning_rate: 4.0e-4}
  - {task: grpo, steps: 60, batch: 16, group: 12, optimiser: muon, learning_rate: 1.0e-4, discount: 1, drives: 60}
  # More of its own driving, while Game-CoT learns to name what ADDT plans.
  - <<: *both
    own_actions: true
    verdict_weight: 30
    mixture: {trajectory: 2, reasoning: 1}
    families: [blocked-lane, merge, turn, roundabout, pedestrian]
    own_episodes: "3240:3640"
    steps: 3600
    learning_rate: 1.5e-3
  - &naming {<<: *both, own_actions: true, verdict_weight: 100, mixture: {reasoning: 1}, steps: 1200, learning_rate: 6.0e-4}
  - <<: *naming
    mixture: {trajectory: 1, reasoning: 1}
    families: [braking-lead, blocked-lane]
    more_episodes: "1000:1400"
    own_episodes: "3520:4000"
    steps: 1500
    learning_rate: 1.0e-3
  - <<: *naming
    mixture: {trajectory: 1, reasoning: 11}
    verdict_weight: 30
    reasoning_weight: 5
    gist_weight: 4
    level_detail: 8
    families: [braking-lead, blocked-lane, turn, roundabout, pedestrian]
    own_episodes: "3000:3320"
    steps: 5400
    batch: 48
    learning_rate: 1.5e-3
