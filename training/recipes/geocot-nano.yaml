# The shipped GeoCoTDrive, from the simulator alone.
planner: geocot
size: nano
model:
  backbone: simulator
  geometry: simulator
  grammar: compact
  pose_code: accelerations
  instruction: Drive.
  history_s: [-0.5]
  camera: {width: 216, height: 48, focal_px: 100, centre_px: [107.5, 18]}
  geometry_px: [216, 48]
  grid: 2
data:
  - {path: "sim:0:1200", driver: disturbed, every_s: 0.6}
validation: 0.03
checkpoint_s: 60
stages:
  - {task: pretrain, steps: 4000, batch: 64, optimiser: muon, learning_rate: 3.0e-3, warmup: 0.03}
  - {task: grounding, steps: 200, batch: 64, optimiser: muon, learning_rate: 3.0e-3, mixture: {regions: 1}}
  - {task: chain, steps: 3000, batch: 64, optimiser: muon, learning_rate: 3.0e-3, warmup: 0.03, level_spread: 2, discount: 0.8}
  # With its own mistakes, and more of what it finds hard.
  - &mending
    task: chain
    families: [braking-lead, blocked-lane, turn, pedestrian]
    more_episodes: "1200:2000"
    own_episodes: "3000:3400"
    train: [vision, language, projector]
    steps: 3000
    batch: 64
    micro_batch: 16
    optimiser: muon
    learning_rate: 1.5e-3
    warmup: 0.03
    level_spread: 2
    discount: 0.8
  - {<<: *mending, more_episodes: null, own_episodes: "3400:3720", steps: 1500, learning_rate: 6.0e-4}
