# GeoCoTDrive on pretrained SmolVLM2-256M and DINOv2-small, sized to fit one scene on a CPU.
planner: geocot
model:
  backbone: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  geometry: facebook/dinov2-small
  grammar: text
stages:
  - task: chain
    epochs: 24
    batch: 2
    learning_rate: 3.0e-4
