"""The numbers that stand for the vehicle's past motion, and for its planned poses."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from geocog.scene.observation import Observation
from geocog.scene.poses import Floats, wrap

# With `accelerations`, a step holds how its movement differs from that of the step before, and its
# turn. Coasting is then all zeros, and a model's errors add up to a smooth path, not a jagged one.
PoseCode = Literal["poses", "accelerations"]


def motion(observation: Observation, history_s: Sequence[float]) -> Floats:
    """Past poses, velocity and acceleration, as one vector."""
    past = observation.history(history_s).ravel()
    return np.concatenate([past, observation.ego.velocity_mps, observation.acceleration_mps2])


def encode_poses(code: PoseCode, poses: Floats, first_step_m: Floats) -> Floats:
    """Poses `[steps, 3]` at even times. `first_step_m` `[2]` is how far coasting goes in one."""
    if code == "poses":
        return poses
    steps = np.diff(poses, axis=0, prepend=0)
    changes = np.diff(steps[:, :2], axis=0, prepend=first_step_m[None])
    return np.column_stack([changes, wrap(steps[:, 2])])


def decode_poses(code: PoseCode, numbers: Floats, first_step_m: Floats) -> Floats:
    """The inverse of `encode_poses`, except that braking ends at a standstill."""
    if code == "poses":
        return numbers
    poses, place, step = np.empty_like(numbers, float), 0j, complex(*first_step_m)
    poses[:, 2] = headings = np.cumsum(numbers[:, 2])
    for index, (x, y) in enumerate(numbers[:, :2].tolist()):
        step += complex(x, y)
        step *= not (step * np.exp(-1j * headings[index])).real < 0
        place += step
        poses[index, :2] = place.real, place.imag
    return poses
