"""A planner's inputs to and from ROS messages."""

import math
import re
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.agent_messages import to_percept
from geocog.logs.wire import header, make, planar, pose_message
from geocog.scene.ego import DIRECTIONS, Command, EgoState
from geocog.scene.errors import CalibrationError, MessageError, OdometryError
from geocog.scene.images import COMPRESSED, CameraImage
from geocog.scene.poses import quaternion_of, transform
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import Event, Input


def names_rectified(image_topic: str) -> bool:
    """ROS has no flag for this: `image_proc` and the drivers say it in the topic's name."""
    return re.search(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])", image_topic) is not None


def _is_rotation(turn: Any) -> bool:
    return 0.9 < math.hypot(turn.x, turn.y, turn.z, turn.w) < 1.1


def _lens(info: Any, stamp_ns: int, camera: str, rectified: bool) -> Lens:
    projected = rectified and info.p[0] != 0
    fx, cx, fy, cy = (info.p[[0, 2, 5, 6]] if projected else info.k[[0, 2, 4, 5]]).tolist()
    roi, bx, by = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    return Lens(
        stamp_ns,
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


def _state(odometry: Any, stamp_ns: int) -> EgoState:
    pose, twist = odometry.pose.pose, odometry.twist.twist
    if not _is_rotation(pose.orientation):
        raise OdometryError("the odometry's orientation is not a unit quaternion")
    frames = (
        odometry.header.frame_id.lstrip("/"),
        odometry.child_frame_id.lstrip("/") or "base_link",
    )
    motion = twist.linear.x, twist.linear.y, twist.angular.z
    return EgoState(stamp_ns, *planar(pose), pose.position.z, *motion, *frames)


def _mount(stamped: Any) -> Mount:
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
    if not _is_rotation(turn) or not math.isfinite(shift.x + shift.y + shift.z):
        raise CalibrationError(f"the static transform from {parent!r} to {child!r} is not rigid")
    matrix = transform([shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w])
    return Mount(wire.nanoseconds(stamped.header.stamp), parent, child, matrix)


def to_events(data: bytes, kind: str, camera: str = "", rectified: bool = False) -> list[Event]:
    """What a serialised message says. `rectified` tells which half of a CameraInfo applies."""
    message = wire.deserialise(data, kind)
    if kind == wire.TRANSFORMS:
        return [_mount(stamped) for stamped in message.transforms]
    stamp_ns = wire.nanoseconds(message.header.stamp)
    match kind:
        case wire.COMPRESSED_IMAGE:
            return [CameraImage(stamp_ns, camera, message.data)]
        case wire.IMAGE:
            layout = message.width, message.height, message.step, bool(message.is_bigendian)
            return [CameraImage(stamp_ns, camera, message.data, message.encoding, *layout)]
        case wire.CAMERA_INFO:
            return [_lens(message, stamp_ns, camera, rectified)]
        case wire.AGENT_TOKENS:
            return [to_percept(message)]
        case wire.ODOMETRY:
            return [_state(message, stamp_ns)]
    if message.direction >= len(DIRECTIONS):
        valid = ", ".join(f"{index} {name}" for index, name in enumerate(DIRECTIONS))
        raise MessageError(f"there is no command {message.direction}; use {valid}")
    return [Command(stamp_ns, DIRECTIONS[message.direction], message.from_future)]


def _camera_info(lens: Lens) -> Any:
    return make(wire.CAMERA_INFO)(
        header(lens.stamp_ns, lens.frame),
        lens.height,
        lens.width,
        lens.model,
        np.array(lens.distortion or (0.0,) * 5),
        lens.matrix.ravel(),
        np.eye(3).ravel(),
        np.hstack([lens.matrix, np.zeros((3, 1))]).ravel(),
        0,
        0,
        make("sensor_msgs/RegionOfInterest")(0, 0, 0, 0, False),
    )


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
        return make(wire.COMPRESSED_IMAGE)(stamped, "jpeg" if event.is_jpeg else "png", event.data)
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
