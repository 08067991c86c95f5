"""The user's cameras: lenses, and where things are mounted on the vehicle."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from geocog.scene.ego import BASE_FRAME, EgoState
from geocog.scene.errors import CalibrationError
from geocog.scene.poses import Floats, compose, rotate

_COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


@dataclass(frozen=True)
class Lens:
    """How `camera` forms its published image. `frame` has optical axes: x right, z ahead."""

    stamp_ns: int = dataclasses.field(compare=False)
    camera: str
    frame: str
    width: int
    height: int
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, self.focal_px + self.centre_px + self.distortion))
        if not finite or min(*self.focal_px, self.width, self.height) <= 0:
            raise CalibrationError(
                f"the {self.camera} camera is not calibrated: its CameraInfo lacks a size "
                "or a focal length"
            )
        if self.distortion and len(self.distortion) not in _COEFFICIENTS.get(self.model, ()):
            raise CalibrationError(
                f"distortion model {self.model!r} with {len(self.distortion)} coefficients "
                f"is not supported; use one of {', '.join(_COEFFICIENTS)}"
            )

    @property
    def matrix(self) -> Floats:
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)

    def pixels(self, rays: Floats) -> Floats:
        """Where rays `[rows, columns, 3]` land: far outside, if they point behind the camera."""
        project: Any = (
            cv2.fisheye.projectPoints if self.model == "equidistant" else cv2.projectPoints
        )
        lens = np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion or (0.0,) * 4)
        # Row by row, because OpenCV also returns a large Jacobian.
        found = np.array([project(row[None], *lens)[0].reshape(-1, 2) for row in rays])
        return np.where(rays[..., 2:] > 0, found, -100.0)


@dataclass(frozen=True, eq=False)
class Mount:
    """One static transform."""

    stamp_ns: int
    parent: str
    child: str
    parent_from_child: Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    lens: Lens
    base_from_camera: Floats


class Mounts:
    """The tree of static transforms."""

    def __init__(self) -> None:
        self._by_child: dict[str, Mount] = {}

    def add(self, mount: Mount) -> None:
        self._by_child[mount.child] = mount

    def _root(self, frame: str) -> tuple[str, Floats]:
        root_from_frame: Floats = np.eye(4)
        for _ in range(len(self._by_child) + 1):
            if (mount := self._by_child.get(frame)) is None:
                return frame, root_from_frame
            frame, root_from_frame = mount.parent, mount.parent_from_child @ root_from_frame
        raise CalibrationError(f"the static transforms form a loop through {frame!r}")

    def between(self, target: str, source: str) -> Floats | None:
        """`target_from_source`, if the frames are connected."""
        (a, root_from_target), (b, root_from_source) = self._root(target), self._root(source)
        return np.linalg.inv(root_from_target) @ root_from_source if a == b else None

    def at_base(self, state: EgoState) -> EgoState:
        """Odometry of another frame of the vehicle, moved to `base_link` where there is one."""
        if state.body_frame == BASE_FRAME:
            return state
        if (body_from_base := self.between(state.body_frame, BASE_FRAME)) is None:
            return state
        if body_from_base[2, 2] < math.cos(math.radians(10)):
            raise CalibrationError(
                f"odometry describes {state.body_frame!r}, whose z axis is not up; "
                f"publish the odometry of {BASE_FRAME}"
            )
        dx, dy, dz = body_from_base[:3, 3]
        turn = math.atan2(body_from_base[1, 0], body_from_base[0, 0])
        x, y, heading = compose(state.pose, np.array([dx, dy, turn]))
        forward, left = rotate(state.velocity_mps + state.yaw_rate_rps * np.array([-dy, dx]), -turn)
        z, yaw_rate = state.z_m + dz, state.yaw_rate_rps
        return EgoState(state.stamp_ns, x, y, heading, z, forward, left, yaw_rate, state.frame)

    def calibration(self, lens: Lens, body_frame: str) -> Calibration:
        if (base_from_camera := self.between(body_frame, lens.frame)) is None:
            raise CalibrationError(
                f"no static transform links {body_frame!r} to the camera frame {lens.frame!r}; "
                "publish the mount on /tf_static"
            )
        return Calibration(lens, base_from_camera)
