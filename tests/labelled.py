"""Drives whose labels can be worked out on paper. The ego starts at the origin, along +x."""

import numpy as np

from geocog.logs.drive import ALWAYS, Drive
from geocog.logs.image_files import calibration
from geocog.scene.ego import EgoState, EgoTrack
from geocog.scene.images import CameraImage
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Calibration
from geocog.scene.views import VirtualCamera

CAMERA = VirtualCamera(name="front", width=192, height=96, focal_px=128)
EYE_M = np.array([1.5, 0.0, 1.5])
MOUNT, LENS = calibration(0, "front", (192, 96), CAMERA.matrix, CAMERA.base_from_view(EYE_M))
CALIBRATION = Calibration(LENS, MOUNT.parent_from_child)
TIMES_S = np.arange(1, 9) / 2
SIZES_M = {"car": (4.4, 1.8, 1.5), "truck": (8, 2.4, 3.2), "pedestrian": (0.6, 0.6, 1.8)}


def agents(*objects):
    """Each is category, x, y and, if it moves, its velocity along x and y."""
    boxes, velocities = [], []
    for category, x, y, *velocity in objects:
        size, (vx, vy) = SIZES_M[category], velocity or (0, 0)
        boxes.append([x, y, size[2] / 2, *size, np.arctan2(vy, vx)])
        velocities.append([vx, vy])
    return Agents(
        tuple(map(str, range(len(objects)))),
        tuple(category for category, *_ in objects),
        np.array(boxes, float).reshape(-1, 7),
        np.array(velocities, float).reshape(-1, 2),
        np.ones(len(objects)),
    )


class Street(Drive):
    """Five seconds at 2 Hz. Without `objects` it has no boxes."""

    name, calibrations = "street", (MOUNT, LENS)

    def __init__(self, objects=None, speed_mps=10.0, acceleration_mps2=0.0, velocities=True):
        times_s = np.arange(51) / 10
        speeds = np.maximum(speed_mps + acceleration_mps2 * times_s, 0)
        xs = np.append(0, np.cumsum(speeds[1:] + speeds[:-1]) / 20)
        rows = zip(times_s, xs, speeds, strict=True)
        self.track = EgoTrack(EgoState(round(t * 1e9), x, 0, 0, 0, v, 0, 0) for t, x, v in rows)
        self.frames, self._objects, self._velocities = {"front": 11}, objects, velocities

    def images(self, cameras, span=None):
        for stamp_ns in self.track.stamps_ns[::5].tolist():
            if stamp_ns in range(*span or ALWAYS):
                yield CameraImage.from_rgb(stamp_ns, "front", np.full((96, 192, 3), 99, np.uint8))

    def agents(self, stamp_ns):
        if self._objects is None or stamp_ns < 0:
            return None
        found = agents(*self._objects)
        found.boxes[:, :2] += found.velocities_mps * stamp_ns / SECOND_NS
        found.boxes[:, 0] -= self.track.poses_at(stamp_ns, [0.0])[0, 0]
        if not self._velocities:
            found.velocities_mps[:] = np.nan
        return found
