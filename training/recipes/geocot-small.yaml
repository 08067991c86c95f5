# GeoCoTDrive on pretrained SmolVLM2-256M and DINOv2-small, sized to fit one scene on a CPU.
# For more data, put a grounding stage first, as geocot-paper does.
planner: geocot
size: small
stages:
  - {task: chain, epochs: 24, batch: 2, learning_rate: 3.0e-4}
