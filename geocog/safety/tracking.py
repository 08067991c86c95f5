"""How a vehicle follows timed poses. The guard rolls this law out, and simulators drive by it."""

import bisect
import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from geocog.safety.trajectory import STEP_S, Trajectory
from geocog.safety.vehicle import Vehicle
from geocog.scene.path import Path
from geocog.scene.poses import SECOND_NS, Floats, coast, compose

# Closer points say more of rounding than of direction.
_SPACING_M = 0.4
_BEYOND_M = np.linspace(0, 1, 13)[1:]
_NEAREST_AIM_M = 2.0
HORIZON_STEPS, _MOST_STEPS = 40, 300


class Motion(NamedTuple):
    """A row of a `Trajectory`."""

    x_m: float
    y_m: float
    heading_rad: float
    speed_mps: float
    acceleration_mps2: float = 0.0
    curvature: float = 0.0


def _cubic(at: Floats, knots: Floats, values: Any, slopes: Any) -> Any:
    index = np.searchsorted(knots[1:-1], at)
    span, rise = np.diff(knots)[index], np.diff(values)[index]
    u, first, last = (at - knots[index]) / span, slopes[index] * span, slopes[index + 1] * span
    return values[index] + u * rise + u * (1 - u) * ((1 - u) * (first - rise) - u * (last - rise))


def _smooth(poses: Floats) -> Floats:
    """A curve through the positions, which leaves along the first heading and keeps its last bend.

    The other headings go unused: a model need not keep them true to its positions.
    """
    start, ahead = complex(*poses[0, :2]), cmath.exp(1j * poses[0, 2])
    kept = [start]
    for point in (poses[1:, 0] + 1j * poses[1:, 1]).tolist():
        if abs(point - kept[-1]) >= _SPACING_M:
            kept.append(point)
    points = np.array(kept if len(kept) > 1 else [start, start + ahead])
    knots = np.append(0.0, np.cumsum(np.abs(np.diff(points))))
    slopes = np.gradient(points, knots, edge_order=2 if len(points) > 2 else 1)
    slopes[0] = ahead
    curve = _cubic(np.linspace(0, knots[-1], 49), knots, points, slopes)
    turn = cmath.phase(slopes[-1] * slopes[-2].conjugate())
    bend = turn / max(knots[-1] - knots[-2], 3.0)
    end = np.array([curve[-1].real, curve[-1].imag, cmath.phase(slopes[-1])])
    beyond = coast(np.array([1.0, 0.0]), bend, _BEYOND_M * min(60, 1 / max(abs(bend), 1e-9)))
    return np.vstack([np.column_stack([curve.real, curve.imag]), compose(end, beyond)[:, :2]])


class Course:
    """Where to be, and when: world `poses` at `times_s` after `stamp_ns`, the first at zero."""

    def __init__(self, stamp_ns: int, times_s: Floats, poses: Floats) -> None:
        self.stamp_ns, self.path = stamp_ns, Path(_smooth(poses))
        stations_m = np.maximum.accumulate(self.path.project(poses[:, :2])[0].clip(0))
        speeds = np.gradient(stations_m, times_s, edge_order=2 if len(times_s) > 2 else 1).clip(0)
        dense_s = np.linspace(0, times_s[-1], 41)
        due_m = np.maximum.accumulate(_cubic(dense_s, times_s, stations_m, speeds))
        self.end_m, self._end_mps = float(stations_m[-1]), float(speeds[-1])
        self._times_s, self._due_m = dense_s.tolist(), due_m.clip(0, self.end_m).tolist()
        self._stations_m = self.path.stations_m.tolist()
        self._points = (self.path.xy @ [1, 1j]).tolist()

    @classmethod
    def of(cls, trajectory: Trajectory) -> "Course":
        return cls(trajectory.stamp_ns, trajectory.times_s, trajectory.poses)

    def due_m(self, time_s: float) -> float:
        if (late_s := time_s - self._times_s[-1]) >= 0:
            return self.end_m + self._end_mps * late_s
        index, part = divmod(max(time_s, 0.0) / self._times_s[1], 1)
        before, after = self._due_m[min(int(index), 39) :][:2]
        return float(before + part * (after - before))

    def _point(self, station_m: float) -> tuple[complex, complex]:
        """The place and direction. Scalars, because arrays of one are ten times slower."""
        stations, points = self._stations_m, self._points
        index = bisect.bisect(stations, station_m, 1, len(stations) - 1) - 1
        direction = (points[index + 1] - points[index]) / (stations[index + 1] - stations[index])
        return points[index] + (station_m - stations[index]) * direction, direction

    def locate(self, motion: Motion) -> tuple[float, float]:
        """The nearest station, and how far to its left the vehicle is."""
        station_m, left_m = self.path.project(np.array(motion[:2]))
        return float(station_m), float(left_m)

    def advance(self, station_m: float, motion: Motion) -> float:
        """The vehicle's station, given one near it."""
        point, direction = self._point(station_m)
        return station_m + ((complex(*motion[:2]) - point) / direction).real

    def steer(
        self, time_s: float, station_m: float, motion: Motion, preview_s: float
    ) -> tuple[float, float]:
        """The acceleration that is on time `preview_s` later, and pure pursuit's curvature."""
        speed, gap_m = motion.speed_mps, self.due_m(time_s + preview_s) - station_m
        if gap_m < speed * preview_s / 2:
            acceleration = -speed * speed / (2 * max(gap_m, 1e-3))
        else:
            acceleration = 2 * (gap_m - speed * preview_s) / preview_s**2
        aim, _ = self._point(station_m + _NEAREST_AIM_M + 0.6 * preview_s * speed)
        local = (aim - complex(*motion[:2])) * cmath.exp(-1j * motion.heading_rad)
        return acceleration, 2 * local.imag / max(abs(local), _NEAREST_AIM_M) ** 2

    def control(self, stamp_ns: int, motion: Motion) -> tuple[float, float]:
        """A controller's acceleration and curvature."""
        time_s = (stamp_ns - self.stamp_ns) / SECOND_NS
        return self.steer(time_s, self.locate(motion)[0], motion, 0.4)


def moved(motion: Motion, step_s: float) -> Motion:
    """Along an arc, and never backwards."""
    x, y, heading, speed, acceleration, curvature = motion
    later = speed + acceleration * step_s
    later = later if later > 1e-9 else 0.0
    turn = curvature * (distance := (speed + later) / 2 * step_s)
    chord = distance * (1 - turn * turn / 24) * cmath.exp(1j * (heading + turn / 2))
    return Motion(x + chord.real, y + chord.imag, heading + turn, later, acceleration, curvature)


def _headroom_mps2(spare_mps: float, jerk_step: float) -> float:
    """The hardest change of speed that can fade out, step by step, within `spare_mps`."""
    rate = max(spare_mps, 0.0) / STEP_S
    return min(rate, max(math.sqrt(2 * jerk_step * rate) - jerk_step / 2, jerk_step))


def limited(vehicle: Vehicle, motion: Motion, acceleration: float, curvature: float) -> Motion:
    """`motion` with the nearest controls that the vehicle allows after those that it holds."""
    speed, jerk_step = motion.speed_mps, vehicle.max_jerk_mps3 * STEP_S
    acceleration = min(max(acceleration, motion[4] - jerk_step), motion[4] + jerk_step)
    low = -min(vehicle.max_braking_mps2, _headroom_mps2(speed, jerk_step))
    spare_mps = vehicle.max_speed_mps - speed
    high = min(vehicle.max_acceleration_mps2, _headroom_mps2(spare_mps, jerk_step))
    acceleration = min(max(acceleration, low), high)
    fastest = max(speed, speed + acceleration * STEP_S, 1e-3)
    most = min(vehicle.max_curvature, vehicle.max_lateral_mps2 / fastest**2)
    return Motion(*motion[:4], acceleration, min(max(curvature, -most), most))


def roll_out(
    vehicle: Vehicle, stamp_ns: int, motion: Motion, course: Course | None, braking_mps2: float = 0
) -> Floats:
    """The rows of following `course`, or without one the present bend, within all limits.

    With `braking_mps2` the vehicle brakes at least so hard, and the rows go on until it stands.
    """
    rows: list[Motion] = []
    time_s = (stamp_ns - course.stamp_ns) / SECOND_NS if course else 0.0
    station_m = course.locate(motion)[0] if course else 0.0
    while len(rows) <= HORIZON_STEPS or (braking_mps2 and rows[-1][3] and len(rows) < _MOST_STEPS):
        acceleration, curvature = 0.0, motion.curvature
        if course:
            station_m = course.advance(station_m, motion)
            acceleration, curvature = course.steer(time_s, station_m, motion, 0.7)
        if braking_mps2:
            acceleration = min(acceleration, -braking_mps2)
        rows.append(limited(vehicle, motion, acceleration, curvature))
        motion, time_s = moved(rows[-1], STEP_S), time_s + STEP_S
    return np.array(rows)
