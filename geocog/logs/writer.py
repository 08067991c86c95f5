"""Writes MCAP bags that ROS 2 can play."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from geocog.logs import wire
from geocog.logs.agent_messages import labels_message
from geocog.logs.drive import Drive
from geocog.logs.input_messages import to_message, topic_of, transforms_message
from geocog.logs.topics import LABELS
from geocog.scene.errors import DriveError, Failure
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.rig import Lens, Mount

_NEVER = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    interfaces.QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


@contextlib.contextmanager
def bag_writer(path: Path) -> Iterator[Callable[[str, int, Any], None]]:
    """Gives a function of topic, time and message. The bag appears whole or not at all.

    A `path` that ends in `.mcap` becomes a bare file, and any other a bag folder.
    """
    if path.exists():
        raise DriveError(f"{path} already exists; choose another name for the bag")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        folder = Path(scratch, path.stem)
        # Version 8 is the newest that Humble reads.
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            connections: dict[str, interfaces.Connection] = {}

            def write(topic: str, stamp_ns: int, message: Any) -> None:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic,
                        message.__msgtype__,
                        typestore=wire.typestore(),
                        offered_qos_profiles=[_LATCHED] if topic == wire.TF_STATIC else [],
                    )
                writer.write(connections[topic], stamp_ns, wire.serialise(message))

            yield write
        (next(folder.glob("*.mcap")) if path.suffix == ".mcap" else folder).rename(path)


def drive_messages(drive: Drive) -> Iterator[tuple[str, int, Any] | Failure]:
    """Topic, time and message of what a planner reads of `drive`, and of its boxes."""
    mounts: dict[str, Mount] = {}
    lenses: dict[str, Lens] = {}
    moved = False
    for event in drive.events(list(drive.frames)):
        if isinstance(event, Failure):
            yield event
        elif isinstance(event, Mount):
            mounts[event.child], moved = event, True
        elif isinstance(event, Lens):
            lenses[event.camera] = event
        else:
            stamp_ns, frame = event.stamp_ns, ""
            if moved:
                # A late subscriber gets the last message only, so each holds all mounts.
                yield wire.TF_STATIC, stamp_ns, transforms_message([*mounts.values()])
                moved = False
            if isinstance(event, CameraImage) and event.camera in lenses:
                lens = dataclasses.replace(lenses[event.camera], stamp_ns=stamp_ns)
                yield topic_of(lens, ""), stamp_ns, to_message(lens)
                frame = lens.frame
            yield topic_of(event, ""), stamp_ns, to_message(event, frame)
            is_front = isinstance(event, CameraImage) and event.camera == FRONT
            if is_front and (agents := drive.agents(stamp_ns)):
                yield LABELS, stamp_ns, labels_message(agents, stamp_ns, drive.track.body_frame)


def write_drive(drive: Drive, path: Path) -> list[Failure]:
    """Returns the unreadable images."""
    failures = []
    with bag_writer(path) as write:
        for item in drive_messages(drive):
            if isinstance(item, Failure):
                failures.append(item)
            else:
                write(*item)
    return failures
