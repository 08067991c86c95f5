"""Where the vehicle is, where its camera is, and what is around it."""

import dataclasses
import json
import math

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from bags import LENS, MOUNT, SPEED_MPS, circle, drive_of, row, stamp, state
from geocog.logs import wire
from geocog.logs.bag import Bag
from geocog.logs.input_messages import to_message, transforms_message
from geocog.logs.topics import TRACKED_OBJECTS
from geocog.scene.ego import EgoState
from geocog.scene.errors import CalibrationError, DriveError
from geocog.scene.poses import compose, planar_transform, relative
from geocog.scene.rig import Lens, Mount
from geocog.scene.views import VirtualCamera

VIEW = VirtualCamera(name="front", width=64, height=48, focal_px=50)
ROS_LENS = """\
image_width: 64
image_height: 48
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [60., 0, 31, 0, 61., 23, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 1e-2, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [55, 0, 30, 0, 0, 56, 22, 0, 0, 0, 1, 0]}
"""


def tf(index, parent, child, matrix, topic="/tf"):
    return row(
        topic, stamp(index), transforms_message([Mount(stamp(index), parent, child, matrix)])
    )


def pose(index, ego, topic="/pose"):
    fields = wire.header(stamp(index), "map"), wire.pose_message(*ego.pose[:2], 0.0, ego.pose[2])
    return row(topic, stamp(index), wire.make("geometry_msgs/PoseStamped")(*fields))


def last_calibration(drive):
    return list(drive.observations([VIEW]))[-1].cameras["front"].calibration


def write(folder, text, name="rig.yaml"):
    (folder / name).write_text(text)
    return folder / name


SOURCES = {
    "pose": lambda i, ego: [pose(i, ego), pose(i, state(0), "/goal_pose")],
    "twistless": lambda i, ego: [
        row("/odom", stamp(i), to_message(dataclasses.replace(ego, forward_mps=0, yaw_rate_rps=0)))
    ],
    "tf": lambda i, ego: [
        tf(i, "map", "odom", planar_transform([5.0 * (i // 10), 0, 0])),
        tf(i, "odom", "footprint", planar_transform(compose(ego.pose, np.array([1.0, 0, 0])))),
        tf(i, "footprint", "base_link", planar_transform([-1.0, 0, 0])),
        tf(i, "base_link", "wheel", planar_transform([0, 1, i])),
        pose(i, state(i + 3), "/antenna/pose"),
    ],
}


@pytest.mark.parametrize("source", SOURCES)
def test_speed_comes_from_past_poses_only(tmp_path, source):
    stopped = [state(min(index, 200)) for index in range(220)]
    egos = (dataclasses.replace(ego, stamp_ns=stamp(i)) for i, ego in enumerate(stopped))
    rows = [found for i, ego in enumerate(egos) for found in SOURCES[source](i, ego)]
    drive = drive_of(tmp_path, circle(3, without=EgoState) + rows)
    track = {ego.stamp_ns: ego for ego in drive.track}
    assert (stamp(0) in track, drive.track.body_frame) == (False, "base_link")
    for index in range(1, 201):
        np.testing.assert_allclose(
            relative(state(index).pose, track[stamp(index)].pose), 0, atol=1e-6
        )
        np.testing.assert_allclose(track[stamp(index)].row[4:], state(index).row[4:], atol=1e-6)
    np.testing.assert_allclose(track[stamp(201)].row[4:], 0, atol=1e-6)
    assert any("past poses" in note for note in drive.notes)


def test_a_mount_may_come_on_tf_unless_it_moves(tmp_path):
    rest = circle(5, without=Mount)
    fixed = [tf(i, "base_link", "eye", MOUNT.parent_from_child) for i in range(2, 5)]
    drive = drive_of(tmp_path, rest + fixed)
    np.testing.assert_allclose(
        last_calibration(drive).base_from_camera, MOUNT.parent_from_child, atol=1e-9
    )
    assert len(drive.calibrations) == 2
    with pytest.raises(CalibrationError, match=r"'base_link' to .* 'eye'.*--calibration FILE"):
        drive_of(tmp_path, [*rest, *fixed, tf(5, "base_link", "eye", np.eye(4))])


def test_a_vehicle_without_base_link_is_the_frame_that_carries_the_camera(tmp_path):
    rows = [tf(i, "map", "ego", planar_transform(state(i).pose)) for i in range(5)]
    rows += [tf(i, "ego", "eye", MOUNT.parent_from_child) for i in range(5)]
    drive = drive_of(tmp_path, circle(5, without=(Mount, EgoState)) + rows)
    assert (drive.track.body_frame, drive.track[-1].forward_mps) == (
        "ego",
        pytest.approx(SPEED_MPS),
    )
    with pytest.raises(DriveError, match=r"no odometry .* /tf does not place base_link"):
        drive_of(tmp_path, circle(5, without=(Mount, EgoState)) + rows[5:])


def test_a_file_of_ros_gives_the_lens_and_the_bag_the_mount(tmp_path):
    rows = circle(3, without=Lens)
    with pytest.raises(DriveError, match=r"no camera calibration .*--calibration FILE"):
        drive_of(tmp_path, rows)
    raw = last_calibration(drive_of(tmp_path, rows, write(tmp_path, ROS_LENS)))
    assert (raw.lens.focal_px, raw.lens.distortion[:2]) == ((60, 61), (-0.2, 0.01))
    np.testing.assert_allclose(raw.base_from_camera, MOUNT.parent_from_child, atol=1e-9)
    renamed = [(topic.replace("image", "IMAGE_RECT"), *rest) for topic, *rest in rows]
    lens = last_calibration(drive_of(tmp_path, renamed, tmp_path / "rig.yaml")).lens
    assert (lens.focal_px, lens.distortion) == ((55, 56), ())


def test_a_calibration_file_replaces_what_the_bag_says(tmp_path):
    write(tmp_path, ROS_LENS, "front.yaml")
    mount = "mount: {xyz_m: [2, 0.5, 1], rpy_deg: [0, 30, 90]}"
    file = write(
        tmp_path, f"cameras: {{front: {{camera_info: front.yaml, rectified: true, {mount}}}}}"
    )
    for without in ((), (Mount, Lens)):
        found = last_calibration(drive_of(tmp_path, circle(3, without), file))
        assert found.lens.focal_px == (55, 56)
        # It looks to the left and down, so the image's right is the vehicle's front.
        right, _, ahead, position = found.base_from_camera[:3].T
        expected = [[1, 0, 0], [0, math.sqrt(3) / 2, -0.5], [2, 0.5, 1]]
        np.testing.assert_allclose([right, ahead, position], expected, atol=1e-9)


def test_an_uncalibrated_camera_info_names_the_option(tmp_path):
    info = to_message(LENS)
    info.k[:] = 0
    with pytest.raises(DriveError, match=r"not calibrated.*--calibration FILE"):
        drive_of(tmp_path, [*circle(3, without=Lens), row("/front/camera_info", stamp(0), info)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no calibration"),
        ("cameras: [", "cannot read the calibration"),
        ("cameras: {front: {camera_info: lost.yaml}}", "lost.yaml"),
        ("cameras: {front: {mont: {}}}", "nearest valid one is 'mount'"),
        ("cameras: {front: {mount: {xyz_m: [1, 0, 1]}}}", "either rpy_deg or optical_xyzw"),
        ("cameras: {front: {mount: {xyz_m: [1500, 0, 1], rpy_deg: [0, 0, 0]}}}", "in metres"),
        ("cameras: {front: {mount: {parent: roof, xyz_m: [0, 0, 0], rpy_deg: [0, 0, 0]}}}", "roof"),
        ("cameras: {left: {rectified: true}}", "--topic left=NAME"),
        (ROS_LENS.replace("60., 0, 31", "60., 31"), "8 numbers do not fill 3x3"),
    ],
)
def test_a_bad_calibration_file_is_one_line(tmp_path, text, cause):
    with pytest.raises(CalibrationError, match=cause) as raised:
        drive_of(tmp_path, circle(2), write(tmp_path, text))
    assert "\n" not in str(raised.value)


@pytest.fixture(scope="module")
def objects():
    """Makes a row of Autoware's TrackedObjects."""
    store, package = get_typestore(Stores.ROS2_HUMBLE), "autoware_perception_msgs/msg"
    moving = [f"geometry_msgs/{k}WithCovariance {k.lower()}" for k in ("Pose", "Twist", "Accel")]
    for name, fields in {
        "ObjectClassification": ["uint8 label", "float32 probability"],
        "Shape": ["uint8 type", "geometry_msgs/Polygon outline", "geometry_msgs/Vector3 size"],
        "Kinematics": [*moving, "uint8 orientation_availability", "bool is_stationary"],
        "TrackedObject": [
            *("unique_identifier_msgs/UUID object_id", "float32 existence_probability"),
            *("ObjectClassification[] classification", "Kinematics kinematics", "Shape shape"),
        ],
        "TrackedObjects": ["std_msgs/Header header", "TrackedObject[] objects"],
    }.items():
        store.register(get_types_from_msg("\n".join(fields), f"{package}/{name}"))

    def make(name, *fields):
        found = store.types.get(f"{package}/{name}") or store.types[f"geometry_msgs/msg/{name}"]
        return found(*fields)

    def one(number, label, planar, speed_mps, shape, size, outline=()):
        still, unknown = make("Vector3", 0, 0, 0), np.zeros(36)
        kinematics = (
            make("PoseWithCovariance", wire.pose_message(*planar[:2], 0.8, planar[2]), unknown),
            make(
                "TwistWithCovariance",
                make("Twist", make("Vector3", speed_mps, 0, 0), still),
                unknown,
            ),
            make("AccelWithCovariance", make("Accel", still, still), unknown),
        )
        polygon = make("Polygon", [make("Point32", *point, 0) for point in outline])
        return make(
            "TrackedObject",
            wire.make("unique_identifier_msgs/UUID")(np.full(16, number, np.uint8)),
            0.7,
            [make("ObjectClassification", 2, 0.1), make("ObjectClassification", label, 0.9)],
            make("Kinematics", *kinematics, 2, False),
            make("Shape", shape, polygon, make("Vector3", *size)),
        )

    def tracked(index, frame, *found):
        message = make("TrackedObjects", wire.header(stamp(index), frame), [one(*f) for f in found])
        data = bytes(store.serialize_cdr(message, TRACKED_OBJECTS))
        return "/objects", TRACKED_OBJECTS, stamp(index + 2), data

    return tracked


def northbound(index):
    return np.array([20.0, 0.5 * index, math.pi / 2])


@pytest.mark.parametrize("frame", ["map", "base_link", "earth"])
def test_tracked_objects_are_labels_in_the_vehicle_frame(tmp_path, objects, frame):
    rows = circle(30)
    for index in range(20):
        earth = np.array([3.0 * index, 7, 1])
        origin = {"map": np.zeros(3), "base_link": state(index).pose, "earth": earth}[frame]
        car = 1, 1, relative(origin, northbound(index)), 5.0, 0, (4.5, 1.8, 1.6)
        rows += [objects(index, frame, car)]
        rows += [tf(index, "earth", "map", np.linalg.inv(planar_transform(earth)))]
    drive = drive_of(tmp_path, [*rows, objects(22, frame)])
    agents, ego = drive.agents((stamp(10) * 7 + stamp(11) * 3) // 10), state(10.3)
    assert (agents.ids, agents.categories) == (("01" * 16,), ("car",))
    x, y, heading = relative(ego.pose, northbound(10.3))
    np.testing.assert_allclose(agents.boxes, [[x, y, 0.8, 4.5, 1.8, 1.6, heading]], atol=0.01)
    velocity = [[5 * math.cos(heading), 5 * math.sin(heading)]]
    np.testing.assert_allclose(agents.velocities_mps, velocity, atol=1e-6)
    assert (drive.agents(stamp(21)), drive.agents(stamp(22)).boxes.shape) == (None, (0, 7))


def test_cylinders_and_polygons_become_boxes(tmp_path, objects):
    walker = 1, 7, (5, 0, 0), 0.0, 1, (0.6, 0, 1.7)
    heap = 2, 200, (9, 0, math.pi / 2), 0.0, 2, (0, 0, 1), [(0, 0), (2, 0), (2, 1)]
    agents = drive_of(tmp_path, [*circle(2), objects(0, "map", walker, heap)]).agents(stamp(0))
    assert agents.categories == ("pedestrian", "unknown")
    expected = [[5, 0, 0.8, 0.6, 0.6, 1.7, 0], [8.5, 1, 0.8, 2, 1, 1, math.pi / 2]]
    np.testing.assert_allclose(agents.boxes, expected, atol=1e-6)


def test_boxes_in_an_unknown_frame_are_left_out_with_a_note(tmp_path, objects):
    drive = drive_of(tmp_path, [*circle(2), objects(0, "mars")])
    assert drive.agents(stamp(0)) is None
    assert "no transform links 'mars' to 'map'" in json.dumps(drive.notes)


def test_a_moving_window_decodes_labels_about_once(tmp_path, objects, monkeypatch):
    rows = [objects(i, "map", (1, 1, northbound(i), 5.0, 0, (4, 2, 1))) for i in range(650)]
    rows += [row("/odometry", stamp(i), to_message(state(i))) for i in range(2, 650)]
    drive = drive_of(tmp_path, circle(2) + rows)
    decode, decoded = Bag.decode, []
    monkeypatch.setattr(Bag, "decode", lambda *given: decoded.append(1) or decode(*given))
    for index in (now + ahead for now in range(0, 600, 5) for ahead in (0, 25, 49)):
        expected = relative(state(index).pose, northbound(index))
        np.testing.assert_allclose(drive.agents(stamp(index)).boxes[0, :2], expected[:2], atol=1e-6)
    assert len(decoded) < 2 * 650
