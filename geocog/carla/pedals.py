"""From the guard's trajectory to CARLA's throttle, steering and brake."""

import math
from typing import NamedTuple

from pydantic import Field

from geocog.safety.tracking import Course, Motion
from geocog.safety.trajectory import Trajectory
from geocog.scene.ego import EgoState
from geocog.scene.poses import SECOND_NS
from geocog.scene.schema import Schema

_TIMEOUT_NS = 300_000_000
_STANDING_M = 0.05


class Car(Schema):
    """The defaults suit the Lincoln of Bench2Drive and the Tesla of the bridge's examples."""

    rear_axle_m: float = Field(default=1.4, ge=0, le=10, description="Behind the actor's origin.")
    wheelbase_m: float = Field(default=2.86, gt=0, le=15, description="Axle to axle.")
    lock_rad: float = Field(
        default=1.22, gt=0, le=1.5, description="The wheel angle at full steer."
    )
    full_throttle_mps2: float = Field(
        default=4.0, gt=0, le=15, description="What full throttle gives."
    )
    full_brake_mps2: float = Field(default=8.0, gt=0, le=30, description="What full brake gives.")


class Control(NamedTuple):
    """As CARLA has it: `steer` is positive to the right."""

    throttle: float
    steer: float
    brake: float


class Pedals:
    """It brakes in full while it has no fresh trajectory."""

    def __init__(self, car: Car) -> None:
        self._car, self._trim_mps2, self._steer = car, 0.0, 0.0
        self._course: Course | None = None
        self._last: tuple[EgoState, float] | None = None

    def follow(self, trajectory: Trajectory) -> None:
        self._course = Course.of(trajectory) if len(trajectory.rows) else None

    def control(self, ego: EgoState) -> Control:
        """`ego` is the rear axle's."""
        car, course, last, self._last = self._car, self._course, self._last, None
        if course is None or abs(ego.stamp_ns - course.stamp_ns) > _TIMEOUT_NS:
            return Control(0.0, self._steer, 1.0)
        motion = Motion(ego.x_m, ego.y_m, ego.heading_rad, max(ego.forward_mps, 0.0))
        wanted, curvature = course.control(ego.stamp_ns, motion)
        self._steer = min(max(-math.atan(curvature * car.wheelbase_m) / car.lock_rad, -1.0), 1.0)
        if course.due_m(1.0) < _STANDING_M:
            return Control(0.0, self._steer, 1.0)
        wanted = min(max(wanted, -car.full_brake_mps2), car.full_throttle_mps2)
        if last and 0 < (gap_ns := ego.stamp_ns - last[0].stamp_ns) < _TIMEOUT_NS:
            # Drag, slope and gears are unknown: the speed that failed to come makes up for them.
            missing_mps = last[1] * gap_ns / SECOND_NS - (ego.forward_mps - last[0].forward_mps)
            self._trim_mps2 = min(max(self._trim_mps2 + 1.5 * missing_mps, -2.0), 3.0)
        self._last, push = (ego, wanted), wanted + self._trim_mps2
        throttle, brake = push / car.full_throttle_mps2, -push / car.full_brake_mps2
        return Control(min(max(throttle, 0.0), 1.0), self._steer, min(max(brake, 0.0), 1.0))
