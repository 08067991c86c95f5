"""What a planner is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from numpy.typing import ArrayLike

from geocog.scene.ego import Direction, EgoState, EgoTrack
from geocog.scene.errors import CalibrationError
from geocog.scene.images import CameraImage
from geocog.scene.plan import Percept
from geocog.scene.poses import Floats, Pixels, relative
from geocog.scene.rig import Calibration

FRONT = "front"


@dataclass(frozen=True, eq=False)
class CameraFrame:
    image: CameraImage
    calibration: Calibration

    def decode(self, reduction: int = 1) -> Pixels:
        """As `CameraImage.decode`, of an image that has the size of its lens."""
        lens, (rgb, size) = self.calibration.lens, self.image.decode(reduction)
        if size != (lens.width, lens.height):
            raise CalibrationError(
                f"the {lens.camera} image is {size[0]}x{size[1]} but its CameraInfo describes "
                f"{lens.width}x{lens.height}; publish the CameraInfo of this image"
            )
        return rgb


@dataclass(frozen=True, eq=False)
class Observation:
    """The world at `stamp_ns`, from data stamped no later. `past` is the recent odometry.

    Where perception has run elsewhere, `percept` stands in for `cameras`.
    """

    stamp_ns: int
    cameras: Mapping[str, CameraFrame]
    past: EgoTrack
    command: Direction
    percept: Percept | None = None

    @cached_property
    def ego(self) -> EgoState:
        """The newest odometry, carried forward to `stamp_ns`."""
        x, y, heading = self.past.poses_at(self.stamp_ns, [0.0])[0].tolist()
        moved = {"stamp_ns": self.stamp_ns, "x_m": x, "y_m": y, "heading_rad": heading}
        return EgoState(**vars(self.past[-1]) | moved)

    @property
    def acceleration_mps2(self) -> Floats:
        return self.past.acceleration_mps2(self.stamp_ns)

    def history(self, offsets_s: ArrayLike) -> Floats:
        """Earlier poses `[n, 3]` in the present frame, at offsets of zero or less."""
        return relative(self.ego.pose, self.past.poses_at(self.stamp_ns, offsets_s))
