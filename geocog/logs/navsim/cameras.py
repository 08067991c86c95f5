"""Which of NAVSIM's eight cameras stands for which of a rig's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geocog.logs.image_files import calibration
from geocog.models.designs import surround
from geocog.scene.errors import DriveError
from geocog.scene.poses import wrap
from geocog.scene.rig import Lens, Mount

NAMES = tuple(f"CAM_{name}" for name in ("F0", "L0", "L1", "L2", "R0", "R1", "R2", "B0"))

Entries = Mapping[str, Mapping[str, Any]]


def assign(entries: Entries, chosen: Mapping[str, str]) -> dict[str, str]:
    """Each of the six standard views gets the camera that faces its way, unless one is `chosen`."""
    named = {view: name.lstrip("/").upper() for view, name in chosen.items()}
    if unknown := set(named.values()) - set(NAMES):
        raise DriveError(f"NAVSIM has no camera {min(unknown)}; choose from {', '.join(NAMES)}")
    axes = {
        name: np.asarray(entry["sensor2lidar_rotation"])[:, 2] for name, entry in entries.items()
    }
    found = {}
    for view in surround(2, 1) if axes else ():
        gaps = {
            n: abs(wrap(np.arctan2(y, x) - np.radians(view.yaw_deg)))
            for n, (x, y, _) in axes.items()
        }
        if gaps[nearest := min(gaps, key=gaps.__getitem__)] < np.radians(35):
            found[view.name] = nearest
    return {view: name for view, name in (found | named).items() if name in entries}


def calibrate(
    stamp_ns: int, view: str, entry: Mapping[str, Any], size_px: tuple[int, int]
) -> tuple[Mount, Lens]:
    """NAVSIM takes its lidar frame for the vehicle's."""
    mount = np.eye(4)
    mount[:3, :3], mount[:3, 3] = entry["sensor2lidar_rotation"], entry["sensor2lidar_translation"]
    return calibration(stamp_ns, view, size_px, entry["cam_intrinsic"], mount, entry["distortion"])
