"""Bags of any messages, good or bad, from writers that share no code with the reader."""

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from geocog.logs import wire
from geocog.logs.bag import Bag, BagDrive
from geocog.logs.input_messages import to_message, topic_of
from geocog.logs.writer import bag_writer
from geocog.scene.ego import EgoState
from geocog.scene.images import CameraImage
from geocog.scene.poses import coast, transform
from geocog.scene.rig import Lens, Mount

START_NS, PERIOD_NS = 1_700_000_000 * 10**9, 10**8
MOUNT = Mount(START_NS, "base_link", "eye", transform([1.5, 0, 1.4], [-0.5, 0.5, -0.5, 0.5]))
LENS = Lens(START_NS, "front", "eye", 64, 48, (50.0, 50.0), (31.5, 23.5))
SPEED_MPS, YAW_RATE_RPS = 8.0, 0.2


def write_bag(path, events, rename=lambda topic: topic):
    with bag_writer(path) as write:
        for event in events:
            write(rename(topic_of(event, "")), event.stamp_ns, to_message(event))
    return path


def stamp(index):
    return START_NS + index * PERIOD_NS


def state(index):
    """On a circle."""
    x, y, heading = coast(np.array([SPEED_MPS, 0]), YAW_RATE_RPS, index * PERIOD_NS / 1e9).tolist()
    return EgoState(stamp(index), x, y, heading, 0.0, SPEED_MPS, 0.0, YAW_RATE_RPS)


def picture(index):
    return np.random.default_rng(index).integers(0, 255, (LENS.height, LENS.width, 3), np.uint8)


def row(topic, recorded_ns, message):
    """Topic, type, time of recording and bytes, as the writers below take them."""
    return topic, message.__msgtype__, recorded_ns, wire.serialise(message)


def circle(count, without=()):
    """The rows of a drive at 10 Hz, without the events of some types."""
    events = [MOUNT, LENS]
    for index in range(count):
        events += [state(index), CameraImage.from_rgb(stamp(index), "front", picture(index))]
    kept = (event for event in events if not isinstance(event, without))
    return [row(topic_of(e, ""), e.stamp_ns, to_message(e, LENS.frame)) for e in kept]


def write_mcap(path, rows, **options):
    """Without type definitions."""
    options = {"chunk_size": 20_000, "compression": CompressionType.NONE} | options
    with path.open("wb") as file:
        writer, channels = McapWriter(file, **options), {}
        writer.start("ros2")
        for topic, kind, recorded_ns, data in sorted(rows, key=lambda row: row[2]):
            if topic not in channels:
                schema = writer.register_schema(kind, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], recorded_ns, data, recorded_ns)
        writer.finish()
    return path


def _write(writer, rows, store, convert):
    with writer:
        connections = {}
        for topic, kind, recorded_ns, data in rows:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], recorded_ns, convert(data, kind))


def write_rosbag2(path, rows, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    _write(writer, rows, wire.typestore(), lambda data, kind: data)
    return path


def write_ros1(path, rows, compression=None):
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", wire.TRANSFORMS)
    )
    writer.chunk_threshold = 20_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    _write(writer, rows, store, wire.typestore().cdr_to_ros1)
    return path


def drive_of(path, rows, calibration=None, **chosen):
    return BagDrive(Bag(write_mcap(path / "drive.mcap", rows)), chosen, calibration)
