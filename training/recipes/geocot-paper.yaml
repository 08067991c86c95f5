# GeoCoTDrive as in arXiv 2610.10390. Epochs are the paper's; its released scripts have 1 and 2, and
# give the batch, rate, decay and warm-up. micro_batch only bounds memory.
planner: geocot
size: paper
loaders: 4
validation: 0.02
stages:
  - {task: grounding, epochs: 3, batch: 128, micro_batch: 1, learning_rate: 4.0e-5, weight_decay: 0.05, warmup: 0.1}
  - {task: chain, epochs: 3, batch: 128, micro_batch: 1, learning_rate: 4.0e-5, weight_decay: 0.05, warmup: 0.1}
