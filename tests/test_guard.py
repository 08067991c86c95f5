import dataclasses

import numpy as np
import pytest
import shapely

from geocog import SHARE
from geocog.safety.checks import Limits, Rules
from geocog.safety.guard import Guard
from geocog.safety.vehicle import Vehicle
from geocog.scene.ego import EgoState
from geocog.scene.errors import ConfigError
from geocog.scene.path import Path, overlap
from geocog.scene.plan import Agents, Plan
from geocog.scene.poses import coast

TIMES = np.arange(1, 9) / 2
TICK = 100_000_000


def state(tick, x=0.0, y=0.0, heading=0.0, speed=10.0, yaw_rate=0.0):
    return EgoState(round(tick * TICK), x, y, heading, 0.0, speed, 0.0, yaw_rate)


def arc(ego, bend=0.0, agents=None, distances=None):
    distances = ego.forward_mps * TIMES if distances is None else distances
    return Plan(ego, TIMES, coast(np.array([1.0, 0.0]), bend, distances), agents=agents)


def car(x, y=0.0, vx=0.0, vy=0.0):
    box = np.array([[x, y, 0.8, 4.5, 1.9, 1.6, 0.0]])
    return Agents(("7",), ("car",), box, np.array([[vx, vy]]), np.ones(1))


class Drive:
    """A vehicle that does exactly as it is told, under a guard that is already driving."""

    def __init__(self, bend=0.0, speed=10.0, **options):
        self.guard, self.tick, self.bend = Guard(**options), 0, bend
        self.ego = state(0, speed=speed, yaw_rate=speed * bend)
        for tick in range(1, 13):
            self.step(arc(self.ego, bend))
            pose = coast(np.array([speed, 0.0]), speed * bend, tick / 10)
            self.ego = state(tick, *pose, speed, speed * bend)

    def step(self, plan=None, odometry=True):
        if odometry:
            self.guard.observe(self.ego)
        if plan:
            self.guard.offer(plan)
        out = self.guard.tick(self.tick * TICK)
        self.tick += 1
        x, y, heading, speed, _, bend = out.rows[1]
        self.ego = state(self.tick, x, y, heading, speed, speed * bend)
        return out


def assert_within(vehicle, rows):
    """From the poses and speeds alone, apart from what the trajectory says of itself."""
    assert np.isfinite(rows).all() and len(rows) > 40
    speeds, steps = rows[:, 3], np.hypot(*np.diff(rows[:, :2], axis=0).T)
    rates, turns = np.diff(speeds) / 0.1, np.abs(np.diff(rows[:, 2]))
    assert speeds.min() >= 0 and speeds.max() <= max(vehicle.max_speed_mps, speeds[0]) + 1e-6
    np.testing.assert_allclose(steps, (speeds[1:] + speeds[:-1]) * 0.05, rtol=2e-3, atol=1e-6)
    assert -vehicle.max_braking_mps2 - 1e-6 <= rates.min()
    assert rates.max() <= vehicle.max_acceleration_mps2 + 1e-6
    assert np.abs(np.diff(rates)).max() / 0.1 <= vehicle.max_jerk_mps3 + 1e-5
    assert (turns <= vehicle.max_curvature * steps * 1.002 + 1e-6).all()
    assert (turns * steps / 0.01 <= vehicle.max_lateral_mps2 * 1.002 + 1e-6).all()


def wild_plan(random, ego):
    count = random.choice([8, 8, 8, 0, 1, 2, 40])
    times = np.arange(1, count + 1) * random.choice([0.5, 0.5, 0.5, 0.1, 0, -1, 1e9, np.nan])
    sane = np.nan_to_num(times).clip(0, 9)
    distances = (ego.forward_mps + random.normal(0, 1) * sane).clip(0) * sane
    poses = coast(np.array([1.0, 0.0]), random.normal(0, 0.02), distances)
    poses += random.normal(size=poses.shape) * random.choice([0, 0, 0.02, 1, 1e3, 1e300])
    agents = car(*random.normal(0, (25, 3, 5, 2))) if random.random() < 0.3 else None
    if agents and random.random() < 0.3:
        agents.boxes[0, random.integers(7)] = random.choice([np.nan, np.inf, 0, -5])
    late = int(random.choice([0, 0, 0, 1, 3, 20, -5]) * TICK)
    plan = Plan(dataclasses.replace(ego, stamp_ns=ego.stamp_ns - late), times, poses, agents=agents)
    if count and random.random() < 0.05:
        poses[random.integers(count), random.integers(3)] = random.choice([np.nan, -np.inf])
    return plan


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_whatever_arrives_the_output_is_finite_and_within_the_limits(seed):
    random = np.random.default_rng(seed)
    names = "max_curvature", "max_acceleration_mps2", "max_braking_mps2", "max_lateral_mps2"
    vehicle = Vehicle(
        **dict(zip(names, random.uniform((0.05, 0.5, 2, 1), (0.5, 5, 9, 6)), strict=True)),
        max_jerk_mps3=random.uniform(1, 20),
        max_speed_mps=random.uniform(15, 40),
    )
    guard = Guard(Limits(vehicle=vehicle, rules=Rules(resume_plans=1 + seed % 2)))
    tick, ego, modes = 100.0, state(100, speed=random.uniform(0, 30)), set()
    guard.observe(ego)
    for _ in range(250):
        if random.random() < 0.9:
            guard.observe(ego)
        for _ in range(random.choice([0, 1, 1, 1, 3])):
            guard.offer(wild_plan(random, ego) if random.random() < 0.6 else arc(ego))
        out = guard.tick(round(tick * TICK))
        assert_within(vehicle, out.rows)
        assert (out.objection is None) == (out.mode == "driving")
        modes.add(out.mode)
        tick += random.choice([1, 0, 0.3, 7, -30, 1e6], p=[0.9, 0.02, 0.04, 0.02, 0.01, 0.01])
        x, y, heading, speed = out.rows[1, :4]
        if random.random() < 0.05:
            x, y, heading = random.normal(0, (1e3, 1e3, 2))
            speed = random.choice([random.uniform(0, 45), -3, 1e12])
        ego = state(tick, x, y, heading, speed, random.normal(0, 0.1))
    assert modes >= {"driving", "holding", "stopping"}


def test_a_late_plan_is_resampled_from_where_the_vehicle_is_now():
    guard = Guard(Limits(rules=Rules(resume_plans=1)))
    guard.offer(arc(state(0), 0.02))
    x, y, heading = coast(np.array([10.0, 0]), 0.2, 0.3)
    guard.observe(state(3, x, y, heading, 10.0, 0.2))
    out = guard.tick(3 * TICK)
    assert (out.mode, out.plan_ns, out.stamp_ns) == ("driving", 0, 3 * TICK)
    expected = coast(np.array([10.0, 0]), 0.2, 0.3 + np.arange(38) / 10)
    np.testing.assert_allclose(out.poses[:38], expected, atol=0.06)


def test_without_plans_it_holds_then_stops_along_the_path_and_resumes_after_three():
    drive = Drive(bend=0.02)
    outs = [drive.step() for _ in range(60)]
    assert [out.mode for out in outs[:11]] == ["driving"] * 5 + ["holding"] * 4 + ["stopping"] * 2
    assert outs[10].objection.code == "no_plan"
    assert outs[9].rows[-1, 3] == drive.ego.forward_mps == 0
    assert np.hypot(drive.ego.x_m, drive.ego.y_m - 50) == pytest.approx(50, abs=0.1)
    given = np.array([out.rows[0, 4] for out in outs])
    assert np.abs(np.diff(given)).max() <= 1.2 + 1e-9

    def pull_away(bad=False):
        return drive.step(arc(drive.ego, distances=TIMES**2 * (9 if bad else 0.8))).mode

    modes = [pull_away(bad) for bad in (False, False, True, False, False, False)]
    assert modes == ["stopping"] * 5 + ["driving"]
    assert drive.ego.forward_mps > 0


@pytest.mark.parametrize(
    ("code", "speed", "spoil"),
    [
        (
            "too_old",
            10,
            lambda ego: arc(dataclasses.replace(ego, stamp_ns=ego.stamp_ns - 6 * TICK)),
        ),
        ("bad_stamp", 10, lambda ego: arc(dataclasses.replace(ego, stamp_ns=ego.stamp_ns + TICK))),
        ("wrong_frame", 10, lambda ego: arc(dataclasses.replace(ego, frame="odom"))),
        ("discontinuous", 10, lambda ego: arc(dataclasses.replace(ego, y_m=2.0))),
        ("discontinuous", 10, lambda ego: arc(ego, distances=3 * TIMES)),
        ("malformed", 10, lambda ego: Plan(ego, TIMES[::-1], arc(ego).poses)),
        ("reverse", 1, lambda ego: arc(ego, distances=-TIMES)),
        ("curvature", 3, lambda ego: arc(ego, 0.35)),
        ("lateral", 10, lambda ego: arc(ego, 0.06)),
        (
            "acceleration",
            2,
            lambda ego: arc(ego, distances=2 * TIMES + 2.2 * TIMES.clip(0, 2) ** 2),
        ),
        ("braking", 10, lambda ego: arc(ego, distances=10 * TIMES.clip(0, 1))),
        ("jerk", 10, lambda ego: arc(ego, distances=np.cumsum([5, 5.9, 4, 4.9, 4, 4, 4, 4]))),
        ("speed_range", 14, lambda ego: arc(ego, distances=14 * TIMES + TIMES**2 / 2)),
    ],
)
def test_each_fault_of_a_plan_has_its_code_and_the_last_good_plan_holds(code, speed, spoil):
    drive = Drive(speed=speed, speeds=(0, 15), limits=Limits(vehicle=Vehicle(max_jerk_mps3=8)))
    out = drive.step(spoil(drive.ego))
    assert (out.verdicts, out.mode, out.plan_ns) == ((code,), "holding", 11 * TICK)
    np.testing.assert_allclose(out.rows[:30, 3], speed, atol=0.01)


def test_a_vehicle_outside_the_trained_speeds_is_not_driven():
    guard = Guard(speeds=(5, 15))
    assert guard.review(arc(state(0, speed=2))).code == "speed_range"


def test_a_predicted_collision_brakes_at_once_but_a_follower_does_not():
    drive = Drive()
    for harmless in (car(-8, vx=15), car(15, vx=10), car(15, y=3)):
        assert drive.step(arc(drive.ego, agents=harmless)).mode == "driving"
    out = drive.step(arc(drive.ego, agents=car(20, y=-8, vy=4)))
    assert (out.mode, out.objection.code) == ("emergency", "collision")
    assert out.rows[0, 4] == pytest.approx(-1.2)
    assert out.rows[:, 4].min() == -7 and out.rows[-1, 3] == 0


def test_the_fallback_is_checked_too():
    drive = Drive()
    assert drive.step(arc(drive.ego, agents=car(39))).mode == "driving"
    assert [drive.step().mode for _ in range(6)][-1] == "emergency"


def test_lost_or_jumping_odometry_stops_it_without_swerving():
    drive = Drive()
    outs = [drive.step(arc(drive.ego), odometry=False) for _ in range(50)]
    assert (outs[3].mode, outs[3].objection.code) == ("stopping", "no_odometry")
    assert drive.ego.forward_mps == 0

    drive = Drive()
    drive.ego = dataclasses.replace(drive.ego, y_m=5.0)
    out = drive.step()
    assert (out.mode, out.objection.code) == ("stopping", "odometry_jump")
    np.testing.assert_allclose(out.rows[:, 1], 5.0)
    assert Guard().tick(0).rows.shape == (0, 6)


def test_the_shipped_vehicle_file_holds_the_defaults_and_a_typo_is_named(tmp_path):
    shipped = SHARE / "config" / "vehicle.yaml"
    assert Limits.read(shipped) == Limits()
    (typo := tmp_path / "v.yaml").write_text(shipped.read_text().replace("width_m", "widht_m"))
    with pytest.raises(ConfigError, match="nearest valid one is 'width_m'"):
        Limits.read(typo)


def test_overlap_and_projection_agree_with_shapely():
    random = np.random.default_rng(0)
    a, b = random.uniform((-4, -4, -4, 0.1, 0.1), (4, 4, 4, 8, 3), (2, 400, 5))

    def polygon(x, y, heading, length, width):
        box = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
        return shapely.affinity.rotate(box, heading, use_radians=True)

    expected = [polygon(*one).intersects(polygon(*other)) for one, other in zip(a, b, strict=True)]
    assert overlap(a, b).tolist() == expected

    line = coast(np.array([1.0, 0]), 0.05, np.linspace(0, 50, 200))[:, :2]
    points = line[20:-20] + random.normal(0, 1, (160, 2))
    stations, left = Path(line).project(points)
    theirs, dots = shapely.LineString(line), shapely.points(points)
    np.testing.assert_allclose(stations, theirs.project(dots), atol=0.03)
    np.testing.assert_allclose(left, 20 - np.hypot(points[:, 0], points[:, 1] - 20), atol=0.01)
