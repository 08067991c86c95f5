"""WCog-VLA: perception, a language model with a world head, and a joint trajectory denoiser."""
