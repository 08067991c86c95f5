"""What a plan must pass before it is followed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import Field, model_validator

from geocog.safety.tracking import Motion
from geocog.safety.trajectory import Objection
from geocog.safety.vehicle import Vehicle
from geocog.scene.errors import ConfigError
from geocog.scene.files import parse_yaml
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS, Floats, interpolate, wrap
from geocog.scene.schema import Schema, validated

# The shape of a plan is judged at this spacing, at which its rounding matters little.
_GRID_S = 0.5
_HORIZON_S = (1.0, 60.0)
FARTHEST_M = 1e8
_EARLY_S = 0.05
_SPEED_MARGIN_MPS = 1.0
_REVERSE_M = 0.3

SpeedRange = tuple[float, float]


class Rules(Schema):
    max_plan_age_s: float = Field(default=0.5, gt=0, le=5, description="From image to guard.")
    hold_s: float = Field(
        default=1.0, gt=0, le=10, description="Of the last good plan, from its image."
    )
    max_odometry_age_s: float = Field(
        default=0.3, gt=0, le=5, description="Older odometry stops it."
    )
    resume_plans: int = Field(
        default=3, ge=1, le=100, description="Good plans in a row that end a stop."
    )
    stop_braking_mps2: float = Field(default=3.0, ge=1, le=15, description="Of an ordinary stop.")
    max_offset_m: float = Field(default=1.5, gt=0, le=10, description="Between vehicle and plan.")
    max_heading_error_rad: float = Field(
        default=0.35, gt=0, le=1.5, description="The same, in heading."
    )
    max_speed_error_mps: float = Field(default=3.5, gt=0, le=20, description="The same, in speed.")
    plan_noise_m: float = Field(
        default=0.05, ge=0, le=1, description="Forgiven in each planned point."
    )

    @model_validator(mode="after")
    def _holds_long_enough(self) -> "Rules":
        if self.hold_s < self.max_plan_age_s:
            raise ValueError("hold_s must be at least max_plan_age_s")
        return self


class Limits(Schema):
    """All that the guard is configured with, under the names of its node's parameters."""

    vehicle: Vehicle = Vehicle()
    rules: Rules = Rules()

    @classmethod
    def read(cls, path: Path | None) -> "Limits":
        """From a ROS parameter file."""
        if path is None:
            return cls()
        match parse_yaml(path.read_bytes(), path):
            case {"/**": {"ros__parameters": given}}:
                return validated(cls, given, path, ConfigError)
        raise ConfigError(f"{path} is not laid out like config/vehicle.yaml; start from a copy")


def is_sound(plan: Plan) -> bool:
    """Whether its numbers can be worked with at all."""
    times, poses = plan.times_s, plan.poses
    return bool(
        len(times) > 0
        and poses.shape == (len(times), 3)
        and (np.abs(np.vstack([poses, plan.origin.pose])) < FARTHEST_M).all()
        and abs(plan.origin.forward_mps) < FARTHEST_M
        and (np.diff(times, prepend=0.0) >= 1e-3).all()
        and _HORIZON_S[0] <= times[-1] <= _HORIZON_S[1]
    )


def _beyond(
    code: str, what: str, values: Floats, most: Floats | float, unit: str
) -> list[Objection]:
    if not (excess := values - most).size or excess.max() <= 0:
        return []
    return [Objection(code, f"the plan's {what} is {values[excess.argmax()]:.2f} {unit}")]


def _shape(plan: Plan, vehicle: Vehicle, rules: Rules, speeds: SpeedRange) -> Iterator[Objection]:
    """Each limit is widened by what noise in the points can do to the difference that it bounds."""
    times_s = np.arange(1, int(plan.times_s[-1] / _GRID_S + 1e-9) + 1) * _GRID_S
    steps, noise_m = np.diff(plan.at(times_s)[:, :2] @ [1, 1j], prepend=0), rules.plan_noise_m
    lengths_m, start_mps = np.abs(steps), plan.origin.forward_mps
    yield from _beyond("reverse", "way backwards", -steps.real[:1], _REVERSE_M, "m")
    mean_mps = lengths_m / _GRID_S
    if not speeds[0] - _SPEED_MARGIN_MPS <= start_mps <= speeds[1] + _SPEED_MARGIN_MPS:
        known = "the bundle was trained from {:.1f} to {:.1f} m/s".format(*speeds)
        yield Objection("speed_range", f"the vehicle is at {start_mps:.1f} m/s, and {known}")
    fastest = min(vehicle.max_speed_mps, speeds[1] + _SPEED_MARGIN_MPS)
    yield from _beyond("speed_range", "speed", mean_mps, fastest + 2 * noise_m / _GRID_S, "m/s")

    # From the present heading on, over the steps that are long enough to have a direction.
    moving = lengths_m > max(_REVERSE_M, 4 * noise_m)
    turns = np.abs(wrap(np.diff(np.angle(steps[moving]), prepend=0.0)))
    spans_m = np.diff((np.cumsum(lengths_m) - lengths_m / 2)[moving], prepend=0.0)
    bends, slack = turns / spans_m, 4 * noise_m / lengths_m[moving] / spans_m
    yield from _beyond("curvature", "curvature", bends, vehicle.max_curvature + slack, "per m")
    squares = mean_mps[moving] ** 2
    most = vehicle.max_lateral_mps2 + slack * squares
    yield from _beyond("lateral", "lateral acceleration", bends * squares, most, "m/s^2")

    rates, slack_mps2 = np.diff(mean_mps) / _GRID_S, 4 * noise_m / _GRID_S**2
    most_mps2 = vehicle.max_acceleration_mps2 + slack_mps2
    yield from _beyond("acceleration", "acceleration", rates, most_mps2, "m/s^2")
    yield from _beyond("braking", "braking", -rates, vehicle.max_braking_mps2 + slack_mps2, "m/s^2")
    most_mps3 = vehicle.max_jerk_mps3 + 2 * slack_mps2 / _GRID_S
    yield from _beyond("jerk", "jerk", np.abs(np.diff(rates)) / _GRID_S, most_mps3, "m/s^3")


def _continuity(plan: Plan, age_s: float, ego: Motion, rules: Rules) -> Iterator[Objection]:
    times_s, poses = plan.path()
    start_s = min(max(age_s - _GRID_S / 2, 0.0), times_s[-1] - _GRID_S)
    now, before, after = interpolate([age_s, start_s, start_s + _GRID_S], times_s, poses)
    speed_mps = np.linalg.norm(after[:2] - before[:2]) / _GRID_S
    errors = (
        ("place", np.linalg.norm(now[:2] - ego[:2]), rules.max_offset_m, "m"),
        ("heading", abs(wrap(now[2] - ego.heading_rad)), rules.max_heading_error_rad, "rad"),
        ("speed", abs(speed_mps - ego.speed_mps), rules.max_speed_error_mps, "m/s"),
    )
    for name, error, most, unit in errors:
        if error > most:
            text = f"the plan's {name} for now is {error:.2f} {unit} from the vehicle's"
            yield Objection("discontinuous", text)


def objections(
    plan: Plan, now_ns: int, ego: Motion, vehicle: Vehicle, rules: Rules, speeds: SpeedRange
) -> Iterator[Objection]:
    """All but collisions, for a sound plan in the frame of `ego`, the vehicle at `now_ns`."""
    age_s = (now_ns - plan.stamp_ns) / SECOND_NS
    if age_s > rules.max_plan_age_s:
        most = f"max_plan_age_s is {rules.max_plan_age_s:g}"
        yield Objection("too_old", f"the plan's image is {age_s:.2f} s old, and {most}")
    elif age_s < -_EARLY_S:
        yield Objection("bad_stamp", f"the plan is stamped {-age_s:.2f} s ahead; check the clocks")
    else:
        yield from _continuity(plan, max(age_s, 0.0), ego, rules)
        yield from _shape(plan, vehicle, rules, speeds)
