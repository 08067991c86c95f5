# WCog-VLA as in arXiv 2607.08375. Epochs and the group size are the paper's. The diffusion rate,
# discount and cloning weight are ReCogDrive's, which it builds on. The rest is ours.
planner: wcog
size: paper
loaders: 4
validation: 0.02
stages:
  - {task: perception, epochs: 1, batch: 8, micro_batch: 2, learning_rate: 2.0e-4, weight_decay: 0.01}
  - {task: vlm, epochs: 1, batch: 128, micro_batch: 1, learning_rate: 4.0e-5, mixture: {vqa: 1}}
  - {task: vlm, epochs: 3, batch: 128, micro_batch: 1, learning_rate: 4.0e-5, mixture: {trajectory: 1, reasoning: 1}}
  - {task: vae, epochs: 10, batch: 256, learning_rate: 1.0e-3}
  - {task: addt, epochs: 200, batch: 128, micro_batch: 16, learning_rate: 1.0e-4, warmup: 0.015}
  - {task: grpo, epochs: 10, batch: 32, micro_batch: 2, learning_rate: 1.0e-4, group: 6, discount: 0.6, cloning_weight: 0.1}
