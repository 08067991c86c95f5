import dataclasses

import pytest

from geocog.scene.ego import Command, EgoState
from geocog.scene.errors import CalibrationError, OdometryError
from geocog.scene.images import CameraImage
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import Synchroniser
from support import NANO, street

RIG = (NANO.camera, NANO.camera.model_copy(update={"name": "back", "yaw_deg": 180}))


def observe(events, cameras=("front",)):
    synchroniser = Synchroniser(cameras)
    return list(filter(None, map(synchroniser.add, events))), synchroniser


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
    with pytest.raises(fault, match=cause):
        observe(event for event in street(1) if not isinstance(event, kind))


def test_old_odometry_is_refused():
    *events, image = street(1)
    with pytest.raises(OdometryError, match=r"1\.000 s older"):
        observe([*events, dataclasses.replace(image, stamp_ns=image.stamp_ns + SECOND_NS)])


def test_a_bag_that_starts_again_forgets_its_end():
    seen, _ = observe(street(30) * 2)
    assert [len(o.past.stamps_ns) for o in seen[:30]] == [len(o.past.stamps_ns) for o in seen[30:]]


def test_images_without_partners_are_counted():
    events = street(3, RIG)
    del events[-4]
    seen, synchroniser = observe(events, ["front", "back"])
    assert [sorted(o.cameras) for o in seen] == [["back", "front"]] * 2
    assert synchroniser.dropped == 1
