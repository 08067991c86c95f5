"""The strip of ground that the vehicle is about to cover, and how other things lie beside it."""

from dataclasses import dataclass

import numpy as np

from geocog.scene.path import Path
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats

HALF_WIDTH_M = 1.0
_STEP_M = 0.5


def intended_path(poses: Floats) -> Path:
    """Through future poses `[n, 3]`, and straight on from the last. A standing vehicle's jitter
    and its reversing are left out.
    """
    kept, (last, direction) = [0j], (0j, 1 + 0j)
    for place, facing in zip(poses[:, 0] + 1j * poses[:, 1], np.exp(1j * poses[:, 2]), strict=True):
        if ((place - last) / direction).real > _STEP_M:
            kept.append(place)
            last, direction = place, facing
    # Two short steps, so that the path's heading settles on that of the last pose.
    points = np.array([*kept, last + _STEP_M * direction, last + 2 * _STEP_M * direction])
    return Path(np.column_stack([points.real, points.imag]))


@dataclass(frozen=True, eq=False)
class Beside:
    """Agents in a path's coordinates, each field `[n]`. An unknown velocity counts as none.

    `gap_m` is the room between an agent and the passing vehicle: negative if it is in the way.
    """

    station_m: Floats
    left_m: Floats
    half_length_m: Floats
    half_width_m: Floats
    gap_m: Floats
    along_mps: Floats
    leftward_mps: Floats

    @classmethod
    def of(cls, agents: Agents, path: Path) -> "Beside":
        station_m, left_m = path.project(agents.boxes[:, :2])
        heading = path.at(station_m)[:, 2]
        length, width, _, turn = (agents.boxes[:, 3:] / (2, 2, 2, 1)).T
        cos, sin = np.abs(np.cos(turn - heading)), np.abs(np.sin(turn - heading))
        half_length_m, half_width_m = length * cos + width * sin, length * sin + width * cos
        velocity = ground_velocities(agents) * np.exp(-1j * heading)
        gap_m = np.abs(left_m) - half_width_m - HALF_WIDTH_M
        return cls(
            station_m, left_m, half_length_m, half_width_m, gap_m, velocity.real, velocity.imag
        )


def ground_velocities(agents: Agents) -> np.ndarray:
    """`[n]`, complex, and zero where unknown."""
    known = np.where(np.isfinite(agents.velocities_mps), agents.velocities_mps, 0.0)
    return known[:, 0] + 1j * known[:, 1]
