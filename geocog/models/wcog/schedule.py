"""The noise schedule, and the noise that sampling starts from."""

import numpy as np

from geocog.models.wcog.config import DenoiserConfig
from geocog.scene.poses import Floats


def noise_angles(train_steps: int) -> Floats:
    """At each step, a noisy trajectory is `cos(angle) * clean + sin(angle) * noise`.

    This is the cosine schedule of Nichol and Dhariwal.
    """
    fraction = (np.arange(1, train_steps + 1) / train_steps + 0.008) / 1.008
    signal = np.cos(fraction * np.pi / 2) / np.cos(0.008 / 1.008 * np.pi / 2)
    return np.arccos(signal.clip(1e-3)).astype(np.float32)


def sampling_angles(config: DenoiserConfig) -> Floats:
    """`[steps, 2]`: the angle before and after each DDIM step, ending at zero."""
    angles = np.append(noise_angles(config.train_steps)[list(config.timesteps)], 0)
    return np.column_stack([angles[:-1], angles[1:]]).astype(np.float32)


def starting_noise(seed: int, agents: int, steps: int) -> Floats:
    """`[agents, steps, 3]`. An agent's noise does not depend on how many follow it."""
    return np.random.default_rng(seed).standard_normal((agents, steps, 3), np.float32)
