"""Back ends turn a model's stages into callables."""
