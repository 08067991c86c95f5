# WCog-VLA on pretrained SmolVLM2-256M, sized for a few scenes on a CPU.
planner: wcog
size: small
stages:
  - {task: perception, epochs: 8, batch: 2, learning_rate: 2.0e-4}
  - {task: vlm, epochs: 1, batch: 2, learning_rate: 2.0e-4, lora: 16, mixture: {trajectory: 1, reasoning: 1, vqa: 0.5}}
  - {task: vae, steps: 300, batch: 32, learning_rate: 1.0e-3}
  - {task: addt, epochs: 30, batch: 8, draws: 4, learning_rate: 5.0e-4}
  - {task: grpo, epochs: 1, batch: 4, learning_rate: 2.0e-5}
