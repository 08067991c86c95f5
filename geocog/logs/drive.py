"""The one type that every recording is read as."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from geocog.scene.ego import Command, EgoTrack
from geocog.scene.errors import Failure
from geocog.scene.images import CameraImage
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import Input, Synchroniser
from geocog.scene.views import VirtualCamera


# Image stamps from the first up to, but not including, the second.
Span = tuple[int, int]


class Drive(ABC):
    """A recording. Odometry is in memory; images are read as they are asked for.

    `frames` counts each camera's images. `calibrations` and `commands` are in time order, and the
    first calibration of each thing holds from the start. Without recorded commands, they are
    derived from the driven path. `notes` tell the user how the recording is read.
    """

    name: str
    track: EgoTrack
    frames: dict[str, int]
    calibrations: Sequence[Mount | Lens]
    commands: Sequence[Command] = ()
    notes: Sequence[str] = ()
    simulated = False

    @abstractmethod
    def images(
        self, cameras: Sequence[str], span: Span | None = None
    ) -> Iterator[CameraImage | Failure]:
        """In recorded order, with a `Failure` for an image that cannot be read.

        Reading a `span` costs in proportion to its length, not the drive's.
        """

    def agents(self, stamp_ns: int) -> Agents | None:
        """The labelled boxes around the vehicle, if this moment has labels."""
        return None

    @property
    def commands_from_future(self) -> bool:
        return not self.commands or any(command.from_future for command in self.commands)

    def events(self, cameras: Sequence[str]) -> Iterator[Input | Failure]:
        """Each image, after everything else that is stamped no later."""
        firsts: dict[object, Mount | Lens] = {}
        changes = []
        for item in self.calibrations:
            if isinstance(item, Lens) and item.camera not in cameras:
                continue
            key = item.child if isinstance(item, Mount) else (item.camera,)
            if firsts.setdefault(key, item) is not item:
                changes.append(item)
        yield from firsts.values()
        others: Iterator[Input] = heapq.merge(
            changes, self.track, self.commands, key=lambda event: event.stamp_ns
        )
        waiting = next(others, None)
        for image in self.images(cameras):
            while waiting is not None and waiting.stamp_ns <= image.stamp_ns:
                yield waiting
                waiting = next(others, None)
            if not self.commands:
                yield self.track.command(image.stamp_ns)
            yield image
        if waiting is not None:
            yield waiting
            yield from others

    def observations(self, cameras: Sequence[VirtualCamera]) -> Iterator[Observation | Failure]:
        synchroniser = Synchroniser(cameras)
        for event in self.events([camera.name for camera in cameras]):
            yield from [event] if isinstance(event, Failure) else synchroniser.add(event)
