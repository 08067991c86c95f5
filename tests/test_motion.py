import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from geocog.scene import poses
from geocog.scene.ego import EgoState, EgoTrack
from geocog.scene.errors import InferenceError, OdometryError
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Mount, Mounts

SEEDS = range(20)


def matrix_of(pose):
    turn = Rotation.from_euler("z", pose[2]).as_quat()
    return poses.transform([*pose[:2], 0], turn)


def circle(speed, yaw_rate, seconds=6):
    times = np.arange(0, seconds, 0.02)
    return EgoTrack(
        EgoState(round(t * SECOND_NS), *pose, 0, speed, 0, yaw_rate)
        for t, pose in zip(times, poses.coast([speed, 0], yaw_rate, times), strict=True)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_rotations_agree_with_scipy(seed):
    rotation = Rotation.from_quat(np.random.default_rng(seed).normal(size=4))
    matrix = poses.transform([1, 2, 3], -2 * rotation.as_quat())
    np.testing.assert_allclose(matrix[:3, :3], rotation.as_matrix(), atol=1e-12)
    assert (Rotation.from_quat(poses.quaternion_of(matrix)) * rotation.inv()).magnitude() < 1e-7
    assert poses.heading_of(*rotation.as_quat()) == pytest.approx(rotation.as_euler("ZYX")[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_planar_poses_multiply_like_matrices(seed):
    a, b = np.random.default_rng(seed).uniform(-3, 3, (2, 3)) * (1e5, 1e5, 1)
    np.testing.assert_allclose(
        matrix_of(poses.compose(a, b)), matrix_of(a) @ matrix_of(b), atol=1e-8
    )
    np.testing.assert_allclose(poses.relative(a, poses.compose(a, b)), b, atol=1e-8)


@pytest.mark.parametrize("yaw_rate", [0, 1e-9, 0.3, -1.0])
def test_coasting_solves_the_equations_of_motion(yaw_rate):
    def slope(_, pose):
        return [*poses.rotate(np.array([8, 0.5]), pose[2]), yaw_rate]

    solved = solve_ivp(slope, (0, 2), [0, 0, 0], rtol=1e-10, atol=1e-10).y[:, -1]
    np.testing.assert_allclose(poses.coast([8, 0.5], yaw_rate, [2])[0], solved, atol=1e-6)


def test_interpolation_turns_the_short_way():
    middle = poses.interpolate([0.5], np.array([0, 1]), np.array([[0, 0, 3.0], [2, 0, -3.0]]))
    np.testing.assert_allclose(np.abs(middle), [[1, 0, np.pi]])


def test_a_circle_has_centripetal_acceleration_and_a_turn_command():
    track = circle(10, 0.2)
    np.testing.assert_allclose(track.acceleration_mps2(2 * SECOND_NS), [0, 2], atol=1e-9)
    assert track.distance_m == pytest.approx(59.8, abs=0.01)
    commands = [circle(10, rate).command(0).direction for rate in (0.2, 0, -0.2)]
    assert commands == ["left", "straight", "right"]


def test_the_future_is_unknown_past_the_end():
    _, known = circle(10, 0).future(5 * SECOND_NS, np.array([0.5, 1.5]))
    assert known.tolist() == [True, False]


def test_odometry_of_a_sensor_moves_to_the_rear_axle():
    mounts = Mounts()
    mounts.add(Mount(0, "base_link", "imu", matrix_of([2, 0, np.pi / 2])))
    # The axle is at the origin, doing 10 m/s and 0.5 rad/s: the sensor swings out at 1 m/s.
    state = mounts.at_base(EgoState(0, 2, 0, np.pi / 2, 0, 1, -10, 0.5, body_frame="imu"))
    np.testing.assert_allclose(state.row, [0, 0, 0, 0, 10, 0, 0.5], atol=1e-9)


@pytest.mark.parametrize(("speed", "acceleration"), [(5, 1), (8, -2), (-1, -0.5)])
def test_a_plan_knows_its_speeds(speed, acceleration):
    times = np.arange(1, 9) / 2
    path = np.outer(speed * times + acceleration * times**2 / 2, [1, 0, 0])
    speeds, changes = Plan(EgoState(0, 9, 9, 2, 0, speed, 0, 0), times, path).kinematics()
    np.testing.assert_allclose(speeds, speed + acceleration * np.append(0, times), atol=1e-9)
    np.testing.assert_allclose(changes, acceleration, atol=1e-9)


def test_nan_is_refused():
    with pytest.raises(OdometryError):
        EgoState(0, np.nan, 0, 0, 0, 0, 0, 0)
    with pytest.raises(InferenceError):
        Plan(EgoState(0, 0, 0, 0, 0, 0, 0, 0), np.ones(1), np.full((1, 3), np.inf))
