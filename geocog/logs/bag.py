"""ROS 2 bags, MCAP or sqlite3, as drives."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from rosbags.rosbag2 import Reader, ReaderError

from geocog.logs import wire
from geocog.logs.drive import Drive, Span
from geocog.logs.input_messages import names_rectified, to_events
from geocog.logs.topics import describe, find_topics
from geocog.scene.ego import Command, EgoState, EgoTrack
from geocog.scene.errors import DriveError, Failure, GeocogError
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.rig import Lens, Mount, Mounts
from geocog.scene.synchroniser import Event


class Bag:
    """`kinds` and `counts` give each topic's message type and number of messages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        with self._reader() as reader:
            self.kinds = {c.topic: c.msgtype for c in reader.connections}
            for connection in reader.connections:
                self.counts[connection.topic] += connection.msgcount

    @staticmethod
    def recognises(path: Path) -> bool:
        return path.suffix in (".mcap", ".db3") or (path / "metadata.yaml").is_file()

    @contextlib.contextmanager
    def _reader(self) -> Iterator[Reader]:
        try:
            with Reader(self.path) as reader:
                yield reader
        except (ReaderError, OSError) as error:
            cause = " ".join(str(error).split())
            raise DriveError(f"cannot read the bag {self.path}: {cause}") from None

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, time of recording and bytes."""
        with self._reader() as reader:
            if connections := [c for c in reader.connections if c.topic in topics]:
                for connection, recorded_ns, data in reader.messages(connections):
                    yield connection.topic, recorded_ns, data


class BagDrive(Drive):
    """`chosen` maps roles (a camera, `<camera>_info`, `odometry`, `command`) to topics."""

    def __init__(
        self, bag: Bag, chosen: Mapping[str, str], calibration: Path | None = None
    ) -> None:
        self.name, self._bag = bag.path.resolve().stem, bag
        self.topics = topics = find_topics(
            {t: k for t, k in bag.kinds.items() if bag.counts[t]}, chosen
        )
        self.frames = {camera: bag.counts[topic] for camera, topic in topics.images.items()}
        self._unusable: dict[str, list[GeocogError]] = {}
        mounts, lenses = Mounts(), dict[str, Lens]()
        calibrations: list[Mount | Lens] = []
        states, commands = [], []
        for event in self._small_events():
            if isinstance(event, EgoState):
                states.append(event)
            elif isinstance(event, Command):
                commands.append(event)
            elif isinstance(event, Mount):
                mounts.add(event)
                calibrations.append(event)
            elif isinstance(event, Lens) and lenses.get(event.camera) != event:
                lenses[event.camera] = event
                calibrations.append(event)
        for topic, found in ((topics.odometry, states), (topics.infos[FRONT], FRONT in lenses)):
            if not found:
                cause = self._unusable.get(topic, ["none could be read"])[0]
                raise DriveError(f"{topic} has no usable message: {cause}")
        self.track = EgoTrack(map(mounts.at_base, states))
        mounts.calibration(lenses[FRONT], self.track.body_frame)
        self.calibrations = sorted(calibrations, key=lambda event: event.stamp_ns)
        self.commands = sorted(commands, key=lambda event: event.stamp_ns)
        self.notes = describe(topics) + [
            f"{len(errors)} messages on {topic} are left out; in the first, {errors[0]}"
            for topic, errors in self._unusable.items()
        ]

    def _small_events(self) -> Iterator[Event]:
        topics, kinds = self.topics, self._bag.kinds
        cameras = {topic: camera for camera, topic in topics.infos.items()}
        static = [t for t in kinds if t.endswith(wire.TF_STATIC) and kinds[t] == wire.TRANSFORMS]
        wanted = {*cameras, *static, topics.odometry, topics.command or ""}
        for topic, recorded_ns, data in self._bag.messages(wanted):
            camera = cameras.get(topic, "")
            try:
                rectified = names_rectified(topics.images.get(camera, ""))
                for event in to_events(data, kinds[topic], camera, rectified):
                    # An unstamped command took effect when it was sent.
                    if isinstance(event, Command) and not event.stamp_ns:
                        event = dataclasses.replace(event, stamp_ns=recorded_ns)
                    yield event
            except GeocogError as error:
                self._unusable.setdefault(topic, []).append(error.with_traceback(None))

    def images(
        self, cameras: Sequence[str], span: Span | None = None
    ) -> Iterator[CameraImage | Failure]:
        return (i for i in self._images(cameras) if not span or span[0] <= i.stamp_ns < span[1])

    def _images(self, cameras: Sequence[str]) -> Iterator[CameraImage | Failure]:
        names = {topic: name for name, topic in self.topics.images.items() if name in cameras}
        for topic, recorded_ns, data in self._bag.messages(names):
            try:
                (image,) = to_events(data, self._bag.kinds[topic], names[topic])
            except GeocogError as error:
                yield Failure.of(recorded_ns, error)
            else:
                assert isinstance(image, CameraImage)
                yield image
