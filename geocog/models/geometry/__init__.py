"""The frozen geometry models: DINOv2, Depth Anything 3 and VGGT."""
