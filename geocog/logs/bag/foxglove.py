"""Foxglove's messages, and the JSON odometry of its nuScenes files, with ROS 2's fields."""

import base64
from collections.abc import Callable
from types import SimpleNamespace as Fields
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.input_messages import info_message
from geocog.logs.topics import SCENE_UPDATE
from geocog.scene.ego import BASE_FRAME
from geocog.scene.poses import SECOND_NS

ROS_VIDEO = "foxglove_msgs/msg/CompressedVideo"


def _header(time: Any, frame: str) -> Any:
    """Protobuf, JSON and ROS each name the parts of a time their own way."""
    if hasattr(time, "seconds"):
        return wire.header(time.seconds * SECOND_NS + time.nanos, frame)
    if hasattr(time, "nsec"):
        return wire.header(time.sec * SECOND_NS + time.nsec, frame)
    return wire.header(wire.nanoseconds(time), frame)


def _vector(source: Any, axes: str = "xyz") -> Any:
    """A copy, so that a field that JSON lacks is found while the message is decoded."""
    return Fields(**{axis: float(getattr(source, axis)) for axis in axes})


def _pose(position: Any, orientation: Any) -> Any:
    return Fields(position=_vector(position), orientation=_vector(orientation, "xyzw"))


def _image(message: Any, recorded_ns: int) -> Any:
    data = base64.b64decode(message.data) if isinstance(message.data, str) else message.data
    header = _header(message.timestamp, message.frame_id)
    return Fields(header=header, format=message.format, data=np.frombuffer(data, np.uint8))


def _calibration(message: Any, recorded_ns: int) -> Any:
    header = _header(message.timestamp, message.frame_id)
    model = getattr(message, "distortion_model", "") or "plumb_bob"
    lens = list(getattr(message, "D", ())), list(message.K), list(message.P)
    return info_message(header, message.width, message.height, model, *lens)


def _transforms(*messages: Any) -> Any:
    return Fields(
        transforms=[
            Fields(
                header=_header(m.timestamp, m.parent_frame_id),
                child_frame_id=m.child_frame_id,
                transform=Fields(
                    translation=_vector(m.translation), rotation=_vector(m.rotation, "xyzw")
                ),
            )
            for m in messages
        ]
    )


def _odometry(message: Any, recorded_ns: int) -> Any:
    """nuScenes' CAN pose. It has no stamp, and is recorded at the time that it was measured."""
    twist = Fields(linear=_vector(message.vel), angular=_vector(message.rotation_rate))
    return Fields(
        header=wire.header(recorded_ns, "map"),
        child_frame_id=BASE_FRAME,
        pose=Fields(pose=_pose(message.pos, message.orientation)),
        twist=Fields(twist=twist),
    )


def _scene(message: Any, recorded_ns: int) -> Any:
    """Of a scene, the cubes. ROS has no type for them, so `labels` reads this one."""
    entities = [entity for entity in message.entities if entity.cubes]
    cubes = [
        Fields(
            id=entity.id,
            category={pair.key: pair.value for pair in entity.metadata}.get("category", "unknown"),
            pose=_pose(entity.cubes[0].pose.position, entity.cubes[0].pose.orientation),
            size=_vector(entity.cubes[0].size),
        )
        for entity in entities
    ]
    if not entities:
        return Fields(header=wire.header(recorded_ns, "map"), cubes=[])
    return Fields(header=_header(entities[0].timestamp, entities[0].frame_id), cubes=cubes)


# By type: the type that it is read as, and a function of the message and its time of recording.
ADAPTERS: dict[str, tuple[str, Callable[[Any, int], Any]]] = {
    "foxglove.CompressedImage": (wire.COMPRESSED_IMAGE, _image),
    "foxglove.CompressedVideo": (wire.COMPRESSED_IMAGE, _image),
    ROS_VIDEO: (wire.COMPRESSED_IMAGE, _image),
    "foxglove.CameraCalibration": (wire.CAMERA_INFO, _calibration),
    "foxglove.FrameTransform": (wire.TRANSFORMS, lambda message, _: _transforms(message)),
    "foxglove.FrameTransforms": (wire.TRANSFORMS, lambda m, _: _transforms(*m.transforms)),
    SCENE_UPDATE: (SCENE_UPDATE, _scene),
    "Pose": (wire.ODOMETRY, _odometry),
}
