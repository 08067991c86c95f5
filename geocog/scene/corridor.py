"""The strip of ground that the vehicle is about to cover, and how other things lie beside it."""

import cmath
from dataclasses import dataclass

import numpy as np

from geocog.scene.ego import Direction
from geocog.scene.lanes import lane_ahead
from geocog.scene.path import Path
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats
from geocog.scene.roadmap import RoadMap

HALF_WIDTH_M = 1.0
_STEP_M = 0.5
_ONWARD_M = np.arange(2.0, 60.0, 3.0)


def intended_path(
    poses: Floats,
    command: Direction = "unknown",
    road: RoadMap | None = None,
    world_from_base: Floats | None = None,
) -> tuple[Path, float]:
    """The path through future poses `[n, 3]`, and how long their part of it is.

    It goes on along the map's lanes, or else straight. A standing vehicle's jitter and its
    reversing are left out.
    """
    kept, direction, length_m = [0j], 1 + 0j, 0.0
    for x, y, heading in poses.tolist():
        if ((step := complex(x, y) - kept[-1]) / direction).real > _STEP_M:
            kept.append(complex(x, y))
            direction, length_m = cmath.rect(1, heading), length_m + abs(step)
    end = np.array([kept[-1].real, kept[-1].imag, cmath.phase(direction)])
    onward: Floats = np.zeros((0, 2))
    if road is not None and world_from_base is not None:
        onward = lane_ahead(road, world_from_base, end, command, _ONWARD_M)
    if not len(onward):
        # Two short steps, so that the path's heading settles on that of the last pose.
        onward = end[:2] + _STEP_M * np.outer((1, 2), (direction.real, direction.imag))
    return Path(np.vstack([[(place.real, place.imag) for place in kept], onward])), length_m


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
