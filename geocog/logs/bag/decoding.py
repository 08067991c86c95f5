"""Bytes of any encoding as messages with ROS 2's fields.

The definitions are the project's own: many bags hold none, and some hold ones that do not parse.
"""

import functools
import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from geocog.logs import wire
from geocog.logs.bag import foxglove
from geocog.logs.bag.storage import Stream
from geocog.logs.topics import TRACKED_OBJECTS
from geocog.scene.errors import MessageError

_FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
_OLD_TRANSFORMS = "tf/msg/tfMessage"
_AUTOWARE = "autoware_perception_msgs/msg"
_PLANNING = "autoware_planning_msgs/msg"
_DEFINITIONS = {
    wire.LANELET_MAP: "std_msgs/Header header; string version_map_format; string version_map; "
    "string name_map; uint8[] data",
    wire.LANELET_ROUTE: "std_msgs/Header header; geometry_msgs/Pose start_pose; "
    "geometry_msgs/Pose goal_pose; LaneletSegment[] segments; unique_identifier_msgs/UUID uuid; "
    "bool allow_modification",
    f"{_PLANNING}/LaneletSegment": "LaneletPrimitive preferred_primitive; "
    "LaneletPrimitive[] primitives",
    f"{_PLANNING}/LaneletPrimitive": "int64 id; string primitive_type",
    _FFMPEG_PACKET: "std_msgs/Header header; int32 width; int32 height; string encoding; "
    "uint64 pts; uint8 flags; bool is_bigendian; uint8[] data",
    foxglove.ROS_VIDEO: "builtin_interfaces/Time timestamp; string frame_id; uint8[] data; "
    "string format",
    _OLD_TRANSFORMS: "geometry_msgs/TransformStamped[] transforms",
    TRACKED_OBJECTS: "std_msgs/Header header; TrackedObject[] objects",
    f"{_AUTOWARE}/TrackedObject": "unique_identifier_msgs/UUID object_id; "
    "float32 existence_probability; ObjectClassification[] classification; "
    "TrackedObjectKinematics kinematics; Shape shape",
    f"{_AUTOWARE}/ObjectClassification": "uint8 label; float32 probability",
    f"{_AUTOWARE}/TrackedObjectKinematics": "geometry_msgs/PoseWithCovariance pose_with_covariance;"
    "geometry_msgs/TwistWithCovariance twist_with_covariance; "
    "geometry_msgs/AccelWithCovariance acceleration_with_covariance; "
    "uint8 orientation_availability; bool is_stationary",
    f"{_AUTOWARE}/Shape": "uint8 type; geometry_msgs/Polygon footprint; "
    "geometry_msgs/Vector3 dimensions",
}


def _packet(message: Any, recorded_ns: int) -> Any:
    return SimpleNamespace(header=message.header, format=message.encoding, data=message.data)


_ADAPTERS = foxglove.ADAPTERS | {
    _FFMPEG_PACKET: (wire.COMPRESSED_IMAGE, _packet),
    _OLD_TRANSFORMS: (wire.TRANSFORMS, lambda message, _: message),
}


def shape_of(kind: str) -> str:
    """The type that messages of `kind` are read as."""
    return _ADAPTERS[kind][0] if kind in _ADAPTERS else kind


@functools.cache
def _foreign_types() -> Typestore:
    store, types = get_typestore(Stores.ROS2_JAZZY), {}
    for kind, fields in _DEFINITIONS.items():
        types.update(get_types_from_msg(fields.replace(";", "\n"), kind))
    store.register(types)
    return store


@functools.cache
def _protobuf(stream: Stream) -> Callable[[bytes], Any]:
    from google.protobuf.message import DecodeError
    from mcap.exceptions import McapError
    from mcap.records import Schema
    from mcap_protobuf.decoder import DecoderFactory

    factory = DecoderFactory()
    schema = Schema(id=1, data=stream.schema, encoding="protobuf", name=stream.kind)

    def parse(data: bytes) -> Any:
        try:
            decoder: Any = factory.decoder_for("protobuf", schema)
            return decoder(data)
        except (DecodeError, McapError) as error:
            raise ValueError(error) from None

    return parse


def _parse(stream: Stream, data: bytes) -> Any:
    match stream.encoding:
        case "protobuf":
            return _protobuf(stream)(data)
        case "json":
            return json.loads(data, object_hook=lambda fields: SimpleNamespace(**fields))
        case "cdr" | "ros1":
            store = _foreign_types() if stream.kind in _DEFINITIONS else wire.typestore()
            cdr = store.ros1_to_cdr(data, stream.kind) if stream.encoding == "ros1" else data
            return store.deserialize_cdr(cdr, stream.kind)
    raise ValueError(f"its encoding, {stream.encoding!r}, is none of cdr, ros1, protobuf and json")


def decode(stream: Stream, recorded_ns: int, data: bytes) -> Any:
    try:
        message = _parse(stream, data)
        if stream.kind in _ADAPTERS:
            return _ADAPTERS[stream.kind][1](message, recorded_ns)
        if stream.encoding == "json":
            raise ValueError("ROS types are not read from JSON")
    except (SerdeError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise MessageError(f"a {stream.kind} message is corrupt: {error}") from None
    return message
