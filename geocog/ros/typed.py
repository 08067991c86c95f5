"""Fills rclpy's own message classes, for types whose fields differ between releases."""

import math
from typing import Any

from geocog.ros.interfaces import ros_class
from geocog.scene.poses import SECOND_NS


def set_time(time: Any, nanoseconds: int) -> None:
    time.sec, time.nanosec = divmod(nanoseconds, SECOND_NS)


def set_pose(pose: Any, x: float, y: float, z: float, heading: float) -> None:
    pose.position.x, pose.position.y, pose.position.z = float(x), float(y), float(z)
    pose.orientation.z, pose.orientation.w = math.sin(heading / 2), math.cos(heading / 2)


def stamped(kind: str, stamp_ns: int, frame: str) -> Any:
    message = ros_class(kind)()
    set_time(message.header.stamp, stamp_ns)
    message.header.frame_id = frame
    return message
