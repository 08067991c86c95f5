"""A planner's inputs to and from ROS messages."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.agent_messages import to_percept
from geocog.logs.wire import header, make, planar, pose_message
from geocog.scene.ego import BASE_FRAME, DIRECTIONS, Command, EgoState
from geocog.scene.errors import CalibrationError, MessageError, OdometryError
from geocog.scene.images import COMPRESSED, CameraImage
from geocog.scene.poses import planar_transform, quaternion_of, transform
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import Event, Input


def names_rectified(image_topic: str) -> bool:
    """ROS has no flag for this: `image_proc` and the drivers say it in the topic's name."""
    words = re.split(r"[^a-z]+", image_topic.lower())
    return not {"rect", "rectified", "undistorted"}.isdisjoint(words)


def is_rectified(image_geometry: str, image_topic: str) -> bool:
    return (
        names_rectified(image_topic) if image_geometry == "auto" else image_geometry == "rectified"
    )


def _is_rotation(turn: Any) -> bool:
    return 0.9 < math.hypot(turn.x, turn.y, turn.z, turn.w) < 1.1


def to_lens(info: Any, camera: str, rectified: bool) -> Lens:
    projected = rectified and info.p[0] != 0
    fx, cx, fy, cy = (info.p[[0, 2, 5, 6]] if projected else info.k[[0, 2, 4, 5]]).tolist()
    roi, bx, by = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    return Lens(
        wire.nanoseconds(info.header.stamp),
        camera,
        info.header.frame_id.lstrip("/"),
        (roi.width or info.width) // bx,
        (roi.height or info.height) // by,
        (fx / bx, fy / by),
        ((cx - roi.x_offset) / bx, (cy - roi.y_offset) / by),
        # A fisheye with zero coefficients is still no pinhole.
        tuple(info.d.tolist())
        if not rectified and (info.d.any() or info.distortion_model == "equidistant")
        else (),
        "plumb_bob" if rectified else info.distortion_model,
    )


def to_state(stamped: Any, pose: Any, twist: Any = None, body_frame: str = "") -> EgoState:
    if not _is_rotation(pose.orientation):
        raise OdometryError("the odometry's orientation is not a unit quaternion")
    frames = stamped.frame_id.lstrip("/"), body_frame.lstrip("/") or BASE_FRAME
    forward, left, turn = (twist.linear.x, twist.linear.y, twist.angular.z) if twist else (0, 0, 0)
    stamp_ns = wire.nanoseconds(stamped.stamp)
    return EgoState(stamp_ns, *planar(pose), pose.position.z, forward, left, turn, *frames)


def to_mount(stamped: Any) -> Mount:
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
    if not _is_rotation(turn) or not math.isfinite(shift.x + shift.y + shift.z):
        raise CalibrationError(f"the static transform from {parent!r} to {child!r} is not rigid")
    matrix = transform([shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w])
    return Mount(wire.nanoseconds(stamped.header.stamp), parent, child, matrix)


def to_image(message: Any, kind: str, camera: str) -> CameraImage:
    stamp_ns = wire.nanoseconds(message.header.stamp)
    if kind == wire.IMAGE:
        layout = message.width, message.height, message.step, bool(message.is_bigendian)
        return CameraImage(stamp_ns, camera, message.data, message.encoding, *layout)
    # As in "bayer_rggb8; jpeg compressed", unless it goes on to name colours.
    bayer = re.search(r"(bayer_[rgb]{4})(?!.*compressed (bgr|rgb))", message.format.lower())
    return CameraImage(stamp_ns, camera, message.data, mosaic=f"{bayer[1]}8" if bayer else "")


def to_command(message: Any) -> Command:
    if message.direction >= len(DIRECTIONS):
        valid = ", ".join(f"{index} {name}" for index, name in enumerate(DIRECTIONS))
        raise MessageError(f"there is no command {message.direction}; use {valid}")
    stamp_ns = wire.nanoseconds(message.header.stamp)
    return Command(stamp_ns, DIRECTIONS[message.direction], message.from_future)


def to_events(data: bytes, kind: str, camera: str = "", rectified: bool = False) -> list[Event]:
    """What a serialised message says. `rectified` tells which half of a CameraInfo applies."""
    message = wire.deserialise(data, kind)
    match kind:
        case wire.TRANSFORMS:
            return [to_mount(stamped) for stamped in message.transforms]
        case wire.IMAGE | wire.COMPRESSED_IMAGE:
            return [to_image(message, kind, camera)]
        case wire.CAMERA_INFO:
            return [to_lens(message, camera, rectified)]
        case wire.AGENT_TOKENS:
            return [to_percept(message)]
        case wire.ODOMETRY:
            twist = message.twist.twist
            return [to_state(message.header, message.pose.pose, twist, message.child_frame_id)]
    return [to_command(message)]


def info_message(stamped: Any, width: int, height: int, model: str, *lens: Sequence[float]) -> Any:
    """`lens` is D, K and P, row by row. P may be empty."""
    d, k, p = (np.array(numbers, float) for numbers in lens)
    matrices = k.reshape(9), np.eye(3).ravel(), p.reshape(12) if p.size else np.zeros(12)
    whole = make("sensor_msgs/RegionOfInterest")(0, 0, 0, 0, False)
    return make(wire.CAMERA_INFO)(stamped, height, width, model, d, *matrices, 0, 0, whole)


def _camera_info(lens: Lens) -> Any:
    k, p = lens.matrix.ravel().tolist(), np.pad(lens.matrix, ((0, 0), (0, 1))).ravel().tolist()
    stamped, d = header(lens.stamp_ns, lens.frame), lens.distortion or (0.0,) * 5
    return info_message(stamped, lens.width, lens.height, lens.model, d, k, p)


def _odometry(state: EgoState) -> Any:
    vector, unknown = make("geometry_msgs/Vector3"), np.zeros(36)
    pose = pose_message(state.x_m, state.y_m, state.z_m, state.heading_rad)
    twist = make("geometry_msgs/Twist")(
        vector(state.forward_mps, state.left_mps, 0.0), vector(0.0, 0.0, state.yaw_rate_rps)
    )
    return make(wire.ODOMETRY)(
        header(state.stamp_ns, state.frame),
        state.body_frame,
        make("geometry_msgs/PoseWithCovariance")(pose, unknown),
        make("geometry_msgs/TwistWithCovariance")(twist, unknown),
    )


def transforms_message(mounts: list[Mount]) -> Any:
    return make(wire.TRANSFORMS)(
        [
            make("geometry_msgs/TransformStamped")(
                header(mount.stamp_ns, mount.parent),
                mount.child,
                make("geometry_msgs/Transform")(
                    make("geometry_msgs/Vector3")(*mount.parent_from_child[:3, 3]),
                    make("geometry_msgs/Quaternion")(*quaternion_of(mount.parent_from_child)),
                ),
            )
            for mount in mounts
        ]
    )


def placement_message(state: EgoState) -> Any:
    """Where the vehicle is, for /tf."""
    world_from_body = planar_transform(state.pose)
    world_from_body[2, 3] = state.z_m
    return transforms_message(
        [Mount(state.stamp_ns, state.frame, state.body_frame, world_from_body)]
    )


def to_message(event: Input, image_frame: str = "") -> Any:
    match event:
        case Mount():
            return transforms_message([event])
        case Lens():
            return _camera_info(event)
        case EgoState():
            return _odometry(event)
        case Command():
            direction = DIRECTIONS.index(event.direction)
            return make(wire.COMMAND)(header(event.stamp_ns, ""), direction, event.from_future)
    stamped = header(event.stamp_ns, image_frame)
    if event.encoding == COMPRESSED:
        codec = "jpeg" if event.is_jpeg else "png"
        described = f"{event.mosaic}; {codec} compressed " if event.mosaic else codec
        return make(wire.COMPRESSED_IMAGE)(stamped, described, event.data)
    layout = event.height, event.width, event.encoding, int(event.big_endian), event.step
    return make(wire.IMAGE)(stamped, *layout, event.data)


def topic_of(event: Input, prefix: str) -> str:
    """The input topic of an event, as nodes and converted bags name it under `prefix`."""
    match event:
        case Mount():
            return wire.TF_STATIC
        case Lens():
            return f"{prefix}/{event.camera}/camera_info"
        case EgoState():
            return f"{prefix}/odometry"
        case Command():
            return f"{prefix}/command"
    return f"{prefix}/{event.camera}/image" + (
        "/compressed" if event.encoding == COMPRESSED else ""
    )
