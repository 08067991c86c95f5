"""Faults of sensors and processes, one after another against the same real nodes."""

import dataclasses
import functools
import os
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

from support import NANO, WCOG_NANO

pytest.importorskip("rclpy")

from geocog.logs import wire
from geocog.logs.input_messages import to_message, transforms_message
from geocog.ros.interfaces import LATCHED, sensor
from geocog.safety.trajectory import STEP_NS
from geocog.scene.ego import Command, EgoState
from geocog.scene.images import COMPRESSED, CameraImage
from geocog.scene.rig import Lens
from rig import START_NS, assert_drivable, changed, rigged, sound, without

PLANNER, GUARD = "geocot_node", "guard_node"
SECOND_NS, WALL_NS = 10**9, 1_700_000_000 * 10**9
CAMERA = NANO.camera
NOISE = np.random.default_rng(0).integers(0, 256, (CAMERA.height, CAMERA.width, 3), np.uint8)
SCENE = cv2.resize(NOISE[:4, :4], (CAMERA.width, CAMERA.height))
TORN_JPEG = cv2.imencode(".jpg", NOISE)[1][:-900]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    def faulty(spec):
        both = spec.remappings | {"~/input/front/image/compressed": "/front/image/compressed"}
        planner = dataclasses.replace(spec, program="faulty_node", remappings=both)
        return planner if spec.name == PLANNER else spec

    switch = tmp_path_factory.mktemp("faults") / "fault"
    switch.touch()
    settings = {
        "input_timeout_s": 0.3,
        "hang_timeout_s": 3,
        "require_command": True,
        "command_timeout_s": 0.15,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEOCOG_TEST_FAULT", str(switch))
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), os.pathsep)
        with rigged("geocot", {"bundle": "constant-velocity"}, [CAMERA], faulty, **settings) as rig:
            rig.switch = switch
            yield rig


@pytest.fixture
def rig(nodes):
    """It drives before each fault, and must do so again afterwards."""
    nodes.drive()
    yield nodes
    nodes.switch.write_text("")
    nodes.drive()


def shifted(kind, by_ns):
    return changed(kind, stamp_ns=lambda event: event.stamp_ns + by_ns)


def nan_odometry(event):
    if not isinstance(event, EgoState):
        return [event]
    (message := to_message(event)).pose.pose.position.x = np.nan
    return [("/odometry", message)]


def invalid_command(event):
    if not isinstance(event, Command):
        return [event]
    return [("/command", dataclasses.replace(to_message(event), direction=9))]


def smaller(event):
    if not isinstance(event, CameraImage):
        return [event]
    return [CameraImage.from_rgb(event.stamp_ns, "front", NOISE[::2, ::2].copy())]


VALID_STEPS = {"odometry": 3, "command": 1}
# The fault, and what a node must report of it.
FAULTS = {
    "camera silent": (
        without(CameraImage),
        PLANNER,
        "missing_input",
        "no front image on /front/image",
    ),
    "camera black": (changed(CameraImage, data=NOISE.ravel() // 32), PLANNER, "bad_image", "black"),
    "camera corrupt": (
        changed(CameraImage, data=TORN_JPEG, encoding=COMPRESSED),
        PLANNER,
        "bad_image",
        "corrupt",
    ),
    "camera resized": (smaller, PLANNER, "bad_calibration", "but its CameraInfo describes"),
    "image too large": (
        changed(CameraImage, width=9000, height=8000),
        PLANNER,
        "bad_image",
        "64,000,000 pixels",
    ),
    "image stamps zero": (changed(CameraImage, stamp_ns=0), PLANNER, "bad_image", "stamp is zero"),
    "image of another clock": (
        shifted(CameraImage, WALL_NS),
        PLANNER,
        "bad_odometry",
        "on the camera's clock",
    ),
    "odometry silent": (without(EgoState), GUARD, "no_odometry", "s old"),
    "odometry nan": (nan_odometry, GUARD, "no_odometry", "NaN"),
    "odometry stamps zero": (changed(EgoState, stamp_ns=0), GUARD, "no_odometry", "s old"),
    "odometry of another clock": (
        shifted(EgoState, WALL_NS),
        GUARD,
        "no_odometry",
        "check the clocks",
    ),
    "all of another clock": (shifted(object, WALL_NS), GUARD, "no_odometry", "check the clocks"),
    "command unknown": (changed(Command, direction="unknown"), PLANNER, "bad_command", "unknown"),
    "command expired": (without(Command), PLANNER, "bad_command", "expired"),
    "command invalid": (invalid_command, PLANNER, "bad_command", "expired"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_input_stops_the_vehicle_in_time_and_is_named(rig, name):
    fault, node, code, text = FAULTS[name]
    rig.stops(fault, VALID_STEPS.get(name.split()[0], 0))
    rig.reports(node, code, text, lambda: rig.step(fault, planned=False))


def test_a_frozen_camera_stops_the_vehicle_and_keeps_it_standing(rig):
    frozen = changed(CameraImage, data=SCENE.ravel())
    rig.step(frozen)
    rig.stops(frozen, 1)  # It shows once the vehicle has gone over 1 m.
    standing = changed(EgoState, x_m=rig.events(rig.now_ns)[0].x_m, forward_mps=0.0)

    def both(event):
        return standing(*frozen(event))

    assert {rig.step(both, planned=False).mode for _ in range(8)} == {"stopping"}
    rig.reports(PLANNER, "bad_image", "frozen", lambda: rig.step(both, planned=False))


@pytest.mark.parametrize(
    ("stamp", "code"),
    [
        (lambda now_ns, good_ns: now_ns - 8 * STEP_NS, "too_old"),
        (lambda now_ns, good_ns: good_ns, "bad_stamp"),
        (lambda now_ns, good_ns: 2 * good_ns - now_ns, "bad_stamp"),
    ],
    ids=["late", "duplicated", "out of order"],
)
def test_plans_of_old_images_are_not_followed(rig, stamp, code):
    for _ in range(10):
        rig.step()
    good_ns, before = rig.now_ns, len(rig.trajectories)
    fault = changed(CameraImage, stamp_ns=lambda image: stamp(image.stamp_ns, good_ns))
    # The first is waited for, so that the guard's reason does not depend on the machine's speed.
    rig.plan_ns, rig.now_ns = None, good_ns + STEP_NS
    rig.until(lambda: rig.plan_ns, lambda: rig.send(fault))
    rig.now_ns = good_ns
    rig.stops(fault)
    assert code in {verdict for t in rig.trajectories[before:] for verdict in t.verdicts}
    assert max(t.plan_ns for t in rig.trajectories[before:]) == good_ns


@pytest.mark.parametrize("back", [0, 1], ids=["duplicated", "out of order"])
def test_odometry_whose_stamps_do_not_rise_counts_as_none(rig, back):
    good_ns = rig.now_ns
    fault = changed(EgoState, stamp_ns=lambda e: good_ns - back * (e.stamp_ns - good_ns) // 10)
    assert rig.stops(fault, VALID_STEPS["odometry"]).objection.code == "no_odometry"


def test_odometry_that_jumps_drops_the_plan_at_once(rig):
    jumped = changed(EgoState, y_m=50.0)
    rig.now_ns += STEP_NS
    rig.publish("/odometry", to_message(*jumped(rig.events(rig.now_ns)[0])))
    seen = [rig.tick(), rig.step(lambda event: [], planned=False)]
    stop = next(t for t in seen if t.mode == "stopping")
    assert (stop.objection.code, stop.rows[0, 1]) == ("odometry_jump", 50)
    assert stop.plan_ns == 0
    assert_drivable(stop)
    rig.drive(jumped)


def test_a_bag_that_loops_stops_and_drives_again(rig):
    for _ in range(15):
        rig.step()
    rig.now_ns = START_NS
    stop = rig.step(planned=False)
    assert (stop.mode, stop.plan_ns < START_NS + SECOND_NS) == ("stopping", True)


def test_a_wrong_topic_name_is_named_with_the_likely_one(rig):
    rig.unplug("/odometry")
    rig.topics["/odometry"] = "/odom"
    rig.stops(sound, VALID_STEPS["odometry"])
    hint = "nothing publishes /odometry, but there is /odom"
    rig.reports(PLANNER, "missing_input", hint)
    rig.reports(GUARD, "no_odometry", hint, lambda: rig.step(planned=False))
    rig.unplug(rig.topics.pop("/odometry"))


def test_a_qos_mismatch_is_named(rig):
    rig.unplug("/command")
    rig.publish("/command", to_message(Command(rig.now_ns, "straight")), sensor(1))
    rig.stops(sound, VALID_STEPS["command"])
    hint = "QoS mismatch with vehicle on /command: Best effort publisher and reliable subscription"
    rig.reports(PLANNER, "bad_command", hint, lambda: rig.step(planned=False))
    rig.unplug("/command")


@pytest.mark.parametrize(
    ("fault", "node", "code"), [("nan", PLANNER, "inference_failed"), ("swerve", GUARD, None)]
)
def test_nonsense_from_the_planner_is_not_followed(rig, fault, node, code):
    rig.switch.write_text(fault)
    if code:
        rig.stops(sound)
        rig.reports(node, code, "NaN", lambda: rig.step(planned=False))
    else:
        seen = [rig.step() for _ in range(14)]
        assert (seen[-1].mode, seen[-1].objection.code) == ("stopping", "curvature")
        assert max(abs(t.rows[:, 1]).max() for t in seen) < 0.01


@pytest.mark.parametrize(
    ("fault", "status"), [("killed", -signal.SIGKILL), ("hang", 1), ("memory", 1)]
)
def test_a_planner_that_cannot_go_on_is_started_again(rig, fault, status):
    old = rig.process(PLANNER)
    rig.switch.write_text(fault)
    if fault == "killed":
        old.kill()
        old.wait()
    if fault == "memory":
        rig.reports(PLANNER, "out_of_memory", "Unable to allocate", rig.send)
    # Its successor cannot start while the fault lasts, however slow this machine is.
    rig.switch.write_text(fault if fault != "killed" else "nan")
    assert rig.stops(sound).objection.code == "no_plan"
    rig.until(old.poll, rig.send)
    assert old.returncode == status


def test_a_planner_that_lacks_its_calibration_says_so(rig):
    rig.unplug(wire.TF_STATIC)
    (old := rig.process(PLANNER)).kill()
    old.wait()
    rig.stops(without(Lens))
    for fault, text in (without(Lens), "no CameraInfo"), (sound, "nothing publishes /tf_static"):
        rig.reports(PLANNER, "bad_calibration", text, functools.partial(rig.step, fault, False))
    rig.publish(wire.TF_STATIC, transforms_message(rig.mounts), LATCHED)


def test_a_guard_that_is_killed_comes_back_stopping(rig):
    (old := rig.process(GUARD)).kill()
    old.wait()
    before = len(rig.trajectories)
    while not len(rig.step().rows):
        pass
    assert rig.process(GUARD) is not old
    assert {t.mode for t in rig.trajectories[before:]} == {"stopping"}
    assert rig.trajectories[-1].rows[-1, 3] == 0


def test_ten_times_the_rate_leaves_the_guard_at_its_own_on_fresh_plans(rig):
    before = len(rig.trajectories)
    for _ in range(20):
        for part in range(1, 10):
            rig.send(
                sound,
                rig.now_ns + part * STEP_NS // 10,
            )
        trajectory = rig.step()
        assert trajectory.mode != "stopping" and trajectory.plan_ns >= rig.now_ns - 2 * STEP_NS
    assert np.diff([t.stamp_ns for t in rig.trajectories[before:]]).tolist() == [STEP_NS] * 19


def test_of_six_cameras_only_a_required_one_ends_the_plans(wcog):
    others = ",".join(f"{c.name}=/{c.name}/image" for c in WCOG_NANO.cameras[1:])
    arguments = {
        "bundle": str(wcog.path),
        "backend": "onnx-fp32",
        "cameras": others,
        "composed": "true",
    }

    def lost(camera, fault):
        return lambda event: fault(event) if getattr(event, "camera", "") == camera else [event]

    with rigged("wcog", arguments, WCOG_NANO.cameras, reasoning_period_s=0) as rig:
        plans = []
        rig.listen("/wcog_node/output/plan", wire.PLAN, plans.append)
        rig.until(lambda: plans and len(plans[-1].cameras) == 6, rig.step)
        black = changed(CameraImage, data=lambda image: 0 * image.data)
        for fault, text in (
            (without(CameraImage), "working without back"),
            (black, "back image is black"),
        ):
            step = functools.partial(rig.step, lost("back", fault))
            rig.reports("wcog_node", "missing_camera", text, step)
            assert len(plans[-1].cameras) == 5
        last_ns = rig.now_ns
        rig.reports(
            "wcog_node", "bad_image", "front", lambda: rig.step(lost("front", black), False)
        )
        assert rig.plan_ns == last_ns
        rig.until(lambda: len(plans[-1].cameras) == 6, rig.step)
