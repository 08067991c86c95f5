import dataclasses
import random

import pytest

from geocog.scene.ego import Command, EgoState
from geocog.scene.errors import CalibrationError, OdometryError
from geocog.scene.images import CameraImage
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import Synchroniser
from support import NANO, WCOG_NANO, street

RIG = (NANO.camera, NANO.camera.model_copy(update={"name": "back", "yaw_deg": 180}))


def observe(events, cameras=RIG[:1]):
    synchroniser = Synchroniser(cameras)
    return [frame for event in events for frame in synchroniser.add(event)], synchroniser


def test_late_images_see_nothing_of_their_future():
    events = street(6)
    turn = Command(events[-1].stamp_ns, "left")
    late = sorted([*events, turn], key=lambda event: isinstance(event, CameraImage))
    seen, _ = observe(late)
    assert [o.past.stamps_ns[-1] for o in seen] == [o.stamp_ns for o in seen]
    assert [o.command for o in seen] == ["unknown"] * 5 + ["left"]


def test_an_unstamped_command_replaces_the_last_one():
    *events, image = street(2)
    seen, _ = observe([*events, Command(image.stamp_ns, "left"), Command(0, "right"), image])
    assert seen[-1].command == "right"


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        (EgoState, OdometryError, "no odometry"),
        (Lens, CalibrationError, "no CameraInfo"),
        (Mount, CalibrationError, "tf_static"),
    ],
)
def test_a_missing_input_is_named(kind, fault, cause):
    (failure,), _ = observe(event for event in street(1) if not isinstance(event, kind))
    assert (failure.code, cause in failure.message) == (fault.code, True)


def test_old_odometry_is_refused():
    *events, image = street(1)
    late = dataclasses.replace(image, stamp_ns=image.stamp_ns + SECOND_NS)
    assert "1.000 s older" in observe([*events, late])[0][0].message


def test_a_bag_that_starts_again_forgets_its_end():
    seen, _ = observe(street(30) * 2)
    assert [len(o.past.stamps_ns) for o in seen[:30]] == [len(o.past.stamps_ns) for o in seen[30:]]


def test_history_does_not_reach_across_a_jump_of_odometry():
    events = street(6)
    jumped = [
        dataclasses.replace(e, y_m=e.y_m + 20) if isinstance(e, EgoState) else e for e in events[8:]
    ]
    seen, _ = observe(events[:8] + jumped)
    assert [len(o.past.stamps_ns) for o in seen] == [1, 2, 3, 1, 2, 3]


def test_a_required_command_without_a_stamp_expires_from_its_arrival():
    events, synchroniser = street(5), Synchroniser(RIG[:1], command_timeout_s=0.25)
    events.insert(4, Command(0, "left"))
    seen = [frame for event in events for frame in synchroniser.add(event)]
    said = [getattr(frame, "command", None) or frame.code for frame in seen]
    assert said == ["bad_command", "left", "left", "bad_command", "bad_command"]


def test_images_without_partners_are_counted():
    events = street(3, RIG)
    del events[-4]
    seen, synchroniser = observe(events, RIG)
    assert [sorted(o.cameras) for o in seen] == [["back", "front"]] * 2
    assert synchroniser.dropped == 1


@pytest.mark.parametrize("seed", range(20))
def test_cameras_that_are_not_required_may_come_and_go(seed):
    """Whatever is lost and in whatever order, no front image is lost or joined to another time."""
    generator, rig = random.Random(seed), WCOG_NANO.cameras
    events = street(12, rig)
    calibration = [event for event in events if not isinstance(event, CameraImage)]
    images = [event for event in events if isinstance(event, CameraImage)]
    kept = [image for image in images if image.camera == "front" or generator.random() < 0.7]
    kept.sort(key=lambda image: (image.stamp_ns, generator.random()))
    seen, synchroniser = observe(calibration + kept, rig)
    stamps = sorted({image.stamp_ns for image in images})
    assert [o.stamp_ns for o in seen] in (stamps, stamps[:-1])
    for observation in seen:
        assert {frame.image.stamp_ns for frame in observation.cameras.values()} == {
            observation.stamp_ns
        }
    used = sum(len(observation.cameras) for observation in seen)
    assert used + synchroniser.dropped + len(synchroniser._images) == len(kept)


def test_a_lost_camera_holds_up_one_frame_and_is_used_again_when_it_returns():
    rig, released = WCOG_NANO.cameras, []
    synchroniser = Synchroniser(rig)
    events = street(7, rig)
    for event in events:
        frame = round((event.stamp_ns - events[0].stamp_ns) / 1e8)
        if not (isinstance(event, CameraImage) and event.camera == "back" and frame in (1, 2, 3)):
            released += [(frame, len(seen.cameras)) for seen in synchroniser.add(event)]
    assert released == [(0, 6), (2, 5), (2, 5), (3, 5), (4, 5), (5, 6), (6, 6)]
