"""Planning regions, projected from a drive's 3D boxes."""

import numpy as np

from geocog.scene.plan import Agents, Region
from geocog.scene.poses import Floats
from geocog.scene.rig import Calibration
from geocog.scene.views import VirtualCamera

_NEAR_PLANE_M = 0.5
_RELEVANT_M = 12.0
_CROWD_M = 4.0
_CROWD_SIZE = 3


def project_regions(
    agents: Agents, path_m: Floats, camera: VirtualCamera, calibration: Calibration, count: int
) -> list[Region]:
    """The `count` visible objects nearest to the driven path `[n, 2]`, from left to right.

    An object with two more within 4 m is merged with them into a dense-object area.
    """
    corners, depth = camera.project(calibration, agents.corners())
    boxes = np.clip(np.hstack([corners.min(axis=1), corners.max(axis=1)]), 0, 1)
    centres = agents.boxes[:, :2]
    gap_m = np.linalg.norm(centres[:, None] - path_m, axis=2).min(axis=1)
    free = (depth.min(axis=1) > _NEAR_PLANE_M) & (boxes[:, 2:] - boxes[:, :2] >= 0.01).all(axis=1)
    regions: list[Region] = []
    for index in np.argsort(gap_m):
        if len(regions) == count or gap_m[index] > _RELEVANT_M:
            break
        if not free[index]:
            continue
        members = np.flatnonzero(
            free & (np.linalg.norm(centres - centres[index], axis=1) < _CROWD_M)
        )
        crowd = len(members) >= _CROWD_SIZE
        members = members if crowd else np.array([index])
        free[members] = False
        box = (*boxes[members, :2].min(axis=0).tolist(), *boxes[members, 2:].max(axis=0).tolist())
        regions.append(Region("dense-object-area" if crowd else "critical-object", box))
    return sorted(regions, key=lambda region: region.box[0])
