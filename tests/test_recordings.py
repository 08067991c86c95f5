import json

import numpy as np
import pytest
from mcap.reader import make_reader

from bags import write_bag
from geocog.logs import wire
from geocog.logs.input_messages import to_events, to_message
from geocog.logs.sources import open_drive
from geocog.logs.topics import find_topics
from geocog.scene.ego import EgoState
from geocog.scene.errors import DriveError, MessageError
from geocog.scene.images import CameraImage
from geocog.scene.rig import Lens
from support import NANO, street

KINDS = {"image": wire.IMAGE, "compressed": wire.COMPRESSED_IMAGE, "camera_info": wire.CAMERA_INFO}


def kinds(*topics):
    found = {t: next(k for word, k in reversed(KINDS.items()) if word in t) for t in topics}
    return found | {"/odom": wire.ODOMETRY}


@pytest.mark.parametrize(
    ("topics", "image", "info"),
    [
        (["/image", "/camera_info"], "/image", "/camera_info"),
        (["c/image", "c/camera_info", "/d/camera_info"], "c/image", "c/camera_info"),
        (["/c/image/ffmpeg", "/c/image", "/c/camera_info"], "/c/image", "/c/camera_info"),
        (["/c/image/compressed", "/c/image", "/c/camera_info"], "/c/image", "/c/camera_info"),
        (
            ["/c/depth/image", "/c/rgb/image", "/c/rgb/camera_info"],
            "/c/rgb/image",
            "/c/rgb/camera_info",
        ),
        (
            [
                f"/{side}/{leaf}"
                for side in ("front_left", "front")
                for leaf in ("image", "camera_info")
            ],
            "/front/image",
            "/front/camera_info",
        ),
    ],
)
def test_topics_are_found_by_type(topics, image, info):
    found = find_topics(kinds(*topics), {})
    assert (found.images["front"], found.infos["front"], found.odometry) == (image, info, "/odom")


def test_only_an_ambiguous_topic_is_asked_for():
    two = kinds("/cam0/image", "/cam0/camera_info", "/cam1/image", "/cam1/camera_info")
    with pytest.raises(DriveError, match="/cam0/image, /cam1/image; choose with --topic front="):
        find_topics(two, {})
    assert find_topics(two, {"front": "/cam1/image"}).infos == {"front": "/cam1/camera_info"}
    with pytest.raises(DriveError, match="/odom cannot be front"):
        find_topics(two, {"front": "/odom"})


def test_of_several_odometries_only_autowares_own_is_taken_unasked():
    several = kinds("/image", "/camera_info") | {"/wheels": wire.ODOMETRY}
    with pytest.raises(DriveError, match="/odom, /wheels; choose with --topic odometry="):
        find_topics(several, {})
    several["/localization/kinematic_state"] = wire.ODOMETRY
    assert find_topics(several, {}).odometry == "/localization/kinematic_state"
    assert find_topics(several, {"odometry": "/wheels"}).odometry == "/wheels"


@pytest.mark.parametrize(
    ("kind", "named"), [(EgoState, "odometry"), (Lens, "CameraInfo"), (CameraImage, "images")]
)
def test_a_missing_topic_is_named(tmp_path, kind, named):
    bag = write_bag(tmp_path / "bag", [event for event in street(2) if not isinstance(event, kind)])
    with pytest.raises(DriveError, match=f"the bag has no .*{named}"):
        open_drive(bag)


def test_a_rectified_image_is_not_undistorted_again():
    info = to_message(Lens(0, "front", "c", 80, 60, (50, 50), (40, 30), (-0.2, 0, 0, 0, 0)))
    info.p[0] = 45
    (raw,), (rectified,) = (
        to_events(wire.serialise(info), wire.CAMERA_INFO, "front", flag) for flag in (False, True)
    )
    assert (raw.focal_px, raw.distortion[0]) == ((50, 50), -0.2)
    assert (rectified.focal_px, rectified.distortion) == ((45, 50), ())


def test_a_cut_message_is_an_error():
    data = wire.serialise(to_message(street(1)[2]))
    with pytest.raises(MessageError, match="Odometry message is corrupt"):
        to_events(data[:40], wire.ODOMETRY)


def test_kitti_is_read_as_recorded(data, geocog):
    status, out, _ = geocog("inspect", data / "kitti-0001", "--json")
    facts = json.loads(out)
    assert (status, facts["frames"]) == (0, 108)
    assert facts["distance_m"] == pytest.approx(107, abs=1)
    assert facts["heading_change_deg"] == pytest.approx(-8.3, abs=0.5)


def test_a_converted_scene_gives_the_same_observations(data, geocog, tmp_path):
    source, out = data / "nuscenes-mini", tmp_path / "scene.mcap"
    assert geocog("convert", source, out)[0] == 0
    with out.open("rb") as file:
        images = list(make_reader(file).iter_messages(["/front/image/compressed"]))
    assert len(images) == 40
    assert images[0][0].name == "sensor_msgs/msg/CompressedImage"
    drives = (open_drive(path).observations([NANO.camera]) for path in (source, out))
    for a, b in zip(*drives, strict=True):
        assert (a.stamp_ns, a.command) == (b.stamp_ns, b.command)
        np.testing.assert_allclose(a.ego.row, b.ego.row, atol=1e-9)
        a, b = a.cameras["front"], b.cameras["front"]
        np.testing.assert_array_equal(a.image.data, b.image.data)
        mounts = a.calibration.base_from_camera, b.calibration.base_from_camera
        np.testing.assert_allclose(*mounts, atol=1e-9)
    status, _, errors = geocog("convert", source, out)
    assert (status, "already exists" in errors) == (2, True)
