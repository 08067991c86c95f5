# GeoCoTDrive on pretrained SmolVLM2-256M and DINOv2-small, sized to fit one scene on a CPU.
planner: geocot
size: small
model:
  grammar: text
stages:
  - task: chain
    epochs: 24
    batch: 2
    learning_rate: 3.0e-4
