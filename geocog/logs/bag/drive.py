"""A bag as a drive."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.bag.calibration import Calibrations, Camera, RosCamera, read_calibration
from geocog.logs.bag.cameras import read_images
from geocog.logs.bag.container import Bag
from geocog.logs.bag.decoding import shape_of
from geocog.logs.bag.frames import Frames
from geocog.logs.bag.labels import Labels
from geocog.logs.bag.motion import Motion
from geocog.logs.bag.routes import route_commands
from geocog.logs.bag.seeking import readable
from geocog.logs.drive import Drive, Span
from geocog.logs.input_messages import names_rectified, to_command, to_lens, to_mount
from geocog.logs.topics import GIVE_CALIBRATION, find_topics, transform_topics
from geocog.scene.ego import BASE_FRAME, Command
from geocog.scene.errors import CalibrationError, DriveError, Failure, GeocogError, MessageError
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.plan import Agents
from geocog.scene.rig import Lens, Mount

# What comes before a header's frame: in ROS 2 a preamble and the stamp, in ROS 1 a count and it.
_STAMP_BYTES = 12


class BagDrive(Drive):
    """`chosen` maps roles to topics: a camera, `<camera>_info`, `odometry`, `command`, `route`
    and `objects`.

    What the `calibration` file says of a camera replaces what the bag says.
    """

    def __init__(
        self, bag: Bag, chosen: Mapping[str, str], calibration: Path | None = None
    ) -> None:
        self.name, self._bag = bag.path.resolve().stem, bag
        given = read_calibration(calibration) if calibration else Calibrations()
        self._given, self._map = given.cameras, given.map
        self._kinds = {t: shape_of(kind) for t, kind in bag.kinds.items() if bag.counts[t]}
        self._tf = Frames(bag, transform_topics(self._kinds, static=False))
        self._motion = Motion()
        self._mounts: list[Mount] = []
        self._lenses: dict[str, list[Lens]] = {}
        self._commands: list[Command] = []
        self._left_out, self._first_faults = Counter[str](), dict[str, str]()
        self._remarks: list[str] = []
        try:
            self._open(chosen)
        except DriveError as error:
            # What is missing may have been in the part that was lost.
            raise DriveError("; ".join([str(error), *bag.notes[:1]])) from None

    def _open(self, chosen: Mapping[str, str]) -> None:
        bag, given = self._bag, self._given
        with_lens = {name: c.camera_info for name, c in given.items() if c.camera_info}
        self._read(transform_topics(self._kinds, static=True))
        self.topics = topics = find_topics(self._kinds, chosen, with_lens, self._tf_has_vehicle)
        if unknown := given.keys() - topics.images.keys():
            raise CalibrationError(
                f"the calibration describes a camera {min(unknown)!r}, but those with images and "
                f"a lens are {', '.join(topics.images)}; name its topic with "
                f"--topic {min(unknown)}=NAME"
            )
        self.frames = {camera: bag.counts[topic] for camera, topic in topics.images.items()}
        from_tf, motion = self._kinds[topics.odometry] == wire.TRANSFORMS, self._motion
        self._read(
            {*topics.infos.values(), topics.command or "", "" if from_tf else topics.odometry}
        )
        for camera, info in with_lens.items():
            self._add_given_lens(camera, info)
        if FRONT not in self._lenses:
            raise self._unusable(topics.infos.get(FRONT, topics.images[FRONT]), GIVE_CALIBRATION)
        if from_tf:
            motion.follow(self._tf, self._vehicle_frame())
        if not motion:
            raise self._unusable(topics.odometry, "choose another with --topic odometry=NAME")
        self._link(BASE_FRAME, motion.frames[1])
        self.track = motion.track(self._tf.mounts())
        for camera in self._lenses:
            self._mount(camera)
        lenses = (lens for found in self._lenses.values() for lens in found)
        calibrations: list[Mount | Lens] = [*self._mounts, *lenses]
        self.calibrations = sorted(calibrations, key=lambda event: event.stamp_ns)
        self.commands = sorted(self._commands, key=lambda event: event.stamp_ns)
        if topics.route:
            self._follow(topics.route, "route" in chosen or bool(self._map))
        self._labels = Labels(bag, topics.objects, self.track, self._tf) if topics.objects else None
        if self._labels and (fault := self._labels.fault()):
            self._labels = None
            self._remarks.append(f"the boxes on {topics.objects} are left out: {fault}")
        self.notes = [*bag.notes, *self._describe()]

    def _follow(self, topic: str, asked: bool) -> None:
        """A route that the user did not ask for must not keep the bag from opening."""
        try:
            self.commands = route_commands(self._bag, topic, self._map, self.track)
        except MessageError as error:
            fault = f"the route on {topic} gives no commands: {error}"
            if asked:
                raise DriveError(fault) from None
            self._remarks.append(fault)

    def _tf_has_vehicle(self) -> bool:
        return any(map(self._tf.moves, self._tf.above(BASE_FRAME)))

    def _rectified(self, camera: str) -> bool:
        said = self._given.get(camera, Camera()).rectified
        return names_rectified(self.topics.images[camera]) if said is None else said

    def _unusable(self, topic: str, fix: str) -> DriveError:
        cause = self._first_faults.get(topic, "none could be read")
        return DriveError(f"{topic} has no usable message: {cause}; {fix}")

    def _read(self, topics: Collection[str]) -> None:
        last_infos: dict[str, bytes] = {}
        for topic, recorded_ns, data in self._bag.messages(topics):
            # Most repeat the one before, and decoding them would be most of the time to open.
            if last_infos.get(topic) == data[_STAMP_BYTES:]:
                continue
            try:
                self._take(topic, recorded_ns, self._bag.decode(topic, recorded_ns, data))
            except GeocogError as error:
                self._left_out[topic] += 1
                self._first_faults.setdefault(topic, str(error))
            else:
                if self._bag.kinds[topic] == wire.CAMERA_INFO:
                    last_infos[topic] = data[_STAMP_BYTES:]

    def _take(self, topic: str, recorded_ns: int, message: Any) -> None:
        """Keep only what changes something, so that repeats take no memory."""
        match self._kinds[topic]:
            case wire.TRANSFORMS:
                for stamped in message.transforms:
                    self._add_mount(to_mount(stamped))
            case wire.CAMERA_INFO:
                for camera in (c for c, own in self.topics.infos.items() if own == topic):
                    lens = to_lens(message, camera, self._rectified(camera))
                    if (found := self._lenses.setdefault(camera, []))[-1:] != [lens]:
                        found.append(lens)
            case wire.COMMAND:
                command = to_command(message)
                # An unstamped command took effect when it was sent.
                command = dataclasses.replace(command, stamp_ns=command.stamp_ns or recorded_ns)
                last = self._commands[-1] if self._commands else None
                if not last or dataclasses.replace(last, stamp_ns=command.stamp_ns) != command:
                    self._commands.append(command)
            case kind:
                self._motion.add(message, kind)

    def _add_mount(self, mount: Mount) -> None:
        last = self._tf.static.get(mount.child)
        if not (
            last
            and last.parent == mount.parent
            and np.array_equal(last.parent_from_child, mount.parent_from_child)
        ):
            self._tf.static[mount.child] = mount
            self._mounts.append(mount)

    def _add_given_lens(self, camera: str, info: RosCamera) -> None:
        """The images name the camera's frame, in case the bag has its mount."""
        for _, image in itertools.islice(readable(self._bag, self.topics.images[camera]), 1):
            message = info.message(wire.nanoseconds(image.header.stamp), image.header.frame_id)
            self._lenses[camera] = [to_lens(message, camera, self._rectified(camera))]

    def _vehicle_frame(self) -> str:
        """The lowest link above the vehicle that moves: higher ones jump as localisers correct."""
        above = self._tf.above(BASE_FRAME)
        moving = [
            c for c in above or self._tf.above(self._lenses[FRONT][0].frame) if self._tf.moves(c)
        ]
        if not moving and not above:
            raise DriveError(
                f"the bag has no odometry (nav_msgs/Odometry or geometry_msgs/PoseStamped), and "
                f"{self.topics.odometry} does not place {BASE_FRAME} in the world"
            )
        return (moving or above)[0]

    def _link(self, a: str, b: str) -> bool:
        """Whether two frames are fixed to each other, if need be by links that /tf repeats."""
        if self._tf.mounts().between(a, b) is None:
            from_a, from_b = ({m.child: m for m in self._tf.fixed_above(f)} for f in (a, b))
            for child in sorted(from_a.keys() ^ from_b.keys()):
                self._add_mount((from_a | from_b)[child])
        return self._tf.mounts().between(a, b) is not None

    def _mount(self, camera: str) -> None:
        lenses, body_frame = self._lenses[camera], self.track.body_frame
        anchor = lenses[-1].frame
        if mount := self._given.get(camera, Camera()).mount:
            anchor, frame = mount.parent or body_frame, f"calibrated_{camera}_optical"
            self._add_mount(Mount(lenses[0].stamp_ns, anchor, frame, mount.parent_from_camera))
            lenses[:] = [dataclasses.replace(lens, frame=frame) for lens in lenses]
        if not self._link(body_frame, anchor):
            fault = f"no static transform links {body_frame!r} to the camera frame {anchor!r}"
            if camera == FRONT:
                raise CalibrationError(f"{fault}; record /tf_static, or {GIVE_CALIBRATION}")
            self._remarks.append(f"the {camera} camera cannot be used: {fault}; {GIVE_CALIBRATION}")

    def _describe(self) -> Iterator[str]:
        for role, topic in self.topics.roles().items():
            rectified = role in self.topics.images and self._rectified(role)
            yield f"{role}: {topic}" + (" (already rectified)" if rectified else "")
        for name, camera in self._given.items():
            for what, given in (("lens", camera.camera_info), ("mount", camera.mount)):
                if given:
                    yield f"the {name} {what} comes from the calibration file"
        if self._motion.derived:
            world, body = self._motion.frames
            yield f"speed and yaw rate come from past poses, read as those of {body} in {world}"
        yield from self._remarks
        for topic, count in self._left_out.items():
            first = self._first_faults[topic]
            yield f"{count} messages on {topic} are left out; in the first, {first}"

    def images(
        self, cameras: Sequence[str], span: Span | None = None
    ) -> Iterator[CameraImage | Failure]:
        topics = {name: topic for name, topic in self.topics.images.items() if name in cameras}
        return read_images(self._bag, topics, span)

    def agents(self, stamp_ns: int) -> Agents | None:
        return self._labels.at(stamp_ns) if self._labels else None
