"""The size of the vehicle and what it can do."""

import numpy as np
from pydantic import Field

from geocog.scene.poses import Floats
from geocog.scene.schema import Schema


class Vehicle(Schema):
    """The default size is that of NAVSIM's van."""

    length_m: float = Field(default=5.176, gt=0, le=30, description="Bumper to bumper.")
    width_m: float = Field(default=2.297, gt=0, le=5, description="With mirrors.")
    rear_overhang_m: float = Field(
        default=1.127, ge=0, le=15, description="Rear bumper to rear axle."
    )
    wheelbase_m: float = Field(default=3.089, gt=0, le=15, description="Axle to axle.")
    max_speed_mps: float = Field(default=40.0, gt=0, le=100, description="Of any trajectory.")
    max_curvature: float = Field(
        default=0.2, gt=0, le=5, description="One over the turning radius in m."
    )
    max_acceleration_mps2: float = Field(default=3.0, gt=0, le=15, description="Speeding up.")
    max_braking_mps2: float = Field(default=7.0, ge=1, le=15, description="Of an emergency stop.")
    max_lateral_mps2: float = Field(default=4.5, gt=0, le=15, description="In curves.")
    max_jerk_mps3: float = Field(default=12.0, ge=1, le=100, description="Along the path.")

    @property
    def front_m(self) -> float:
        """From the rear axle to the front bumper."""
        return self.length_m - self.rear_overhang_m

    def boxes(self, poses: Floats) -> Floats:
        """Ground boxes `[..., 5]` at rear-axle poses."""
        boxes, ahead_m = np.empty((*poses.shape[:-1], 5)), self.front_m - self.length_m / 2
        boxes[..., :3], boxes[..., 3:] = poses, (self.length_m, self.width_m)
        boxes[..., 0] += ahead_m * np.cos(poses[..., 2])
        boxes[..., 1] += ahead_m * np.sin(poses[..., 2])
        return boxes
