"""The one type that every recording is read as."""

import bisect
import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from geocog.scene.ego import Command, EgoTrack
from geocog.scene.errors import DriveError, Failure
from geocog.scene.images import CameraImage
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, compose
from geocog.scene.rig import Lens, Mount
from geocog.scene.roadmap import RoadMap
from geocog.scene.synchroniser import HISTORY_NS, Input, Synchroniser
from geocog.scene.traffic import TrafficScene
from geocog.scene.views import VirtualCamera

# Image stamps from the first up to, but not including, the second.
Span = tuple[int, int]
ALWAYS: Span = (-(2**62), 2**62)


class Drive(ABC):
    """A recording. Odometry is in memory; images are read as they are asked for.

    `frames` counts each camera's images. `calibrations` and `commands` are in time order, and the
    first calibration of each thing holds from the start. Without recorded commands, they are
    derived from the driven path. `notes` tell the user how the recording is read. A benchmark
    may have only the frames within `scored` count.
    """

    name: str
    track: EgoTrack
    frames: dict[str, int]
    calibrations: Sequence[Mount | Lens]
    commands: Sequence[Command] = ()
    notes: Sequence[str] = ()
    scored: Span | None = None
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

    def road(self) -> RoadMap | None:
        """The lane-level map, if the recording has one."""
        return None

    def traffic(self, stamp_ns: int) -> TrafficScene | None:
        """A moment with its map, route and future, if the recording has those for it."""
        return None

    def scorable(self, stamp_ns: int) -> bool:
        """Whether there is `traffic` for it."""
        try:
            return self.traffic(stamp_ns) is not None
        except DriveError:
            return False

    def target(self, stamp_ns: int, times_s: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """What a planner should have answered, as `EgoTrack.future` gives it: the driven path."""
        return self.track.future(stamp_ns, times_s)

    def labels_in_world(self, stamp_ns: int) -> dict[str, Floats]:
        """The planar poses of `agents` in the world frame, by identity."""
        if (agents := self.agents(stamp_ns)) is None:
            return {}
        poses = compose(self.track.poses_at(stamp_ns, [0.0])[0], agents.boxes[:, [0, 1, 6]])
        return dict(zip(agents.ids, poses, strict=True))

    def label_futures(self, stamp_ns: int, ids: Sequence[str], times_s: Floats) -> Floats:
        """World poses `[ids, times, 3]`, with NaN where there is no label."""
        later = [self.labels_in_world(stamp_ns + round(time_s * SECOND_NS)) for time_s in times_s]
        poses = [[then.get(name, np.full(3, np.nan)) for then in later] for name in ids]
        return np.reshape(poses, (len(ids), len(times_s), 3))

    @property
    def commands_from_future(self) -> bool:
        return not self.commands or any(command.from_future for command in self.commands)

    def events(self, cameras: Sequence[str], span: Span | None = None) -> Iterator[Input | Failure]:
        """Each image, after everything else that is stamped no later and bears on it."""
        firsts: dict[object, Mount | Lens] = {}
        changes = []
        for item in self.calibrations:
            if isinstance(item, Lens) and item.camera not in cameras:
                continue
            key = item.child if isinstance(item, Mount) else (item.camera,)
            if firsts.setdefault(key, item) is not item:
                changes.append(item)
        yield from firsts.values()
        start_ns, stamps_ns = (span or ALWAYS)[0] - HISTORY_NS, self.track.stamps_ns
        first_state = max(int(np.searchsorted(stamps_ns, start_ns)) - 1, 0)
        first_order = max(bisect.bisect(self.commands, start_ns, key=lambda c: c.stamp_ns) - 1, 0)
        states = map(self.track.__getitem__, range(first_state, len(stamps_ns)))
        others: Iterator[Input] = heapq.merge(
            changes, states, self.commands[first_order:], key=lambda event: event.stamp_ns
        )
        waiting = next(others, None)
        for image in self.images(cameras, span):
            while waiting is not None and waiting.stamp_ns <= image.stamp_ns:
                yield waiting
                waiting = next(others, None)
            if not self.commands:
                yield self.track.command(image.stamp_ns)
            yield image
        if waiting is not None and span is None:
            yield waiting
            yield from others

    def observations(
        self,
        cameras: Sequence[VirtualCamera],
        span: Span | None = None,
        wanted: Callable[[int], bool] = lambda _: True,
    ) -> Iterator[Observation | Failure]:
        """`wanted` is asked once about each frame's stamp, in order."""
        synchroniser = Synchroniser(cameras)
        for event in self.events([camera.name for camera in cameras], span or self.scored):
            frames = [event] if isinstance(event, Failure) else synchroniser.add(event)
            yield from (f for f in frames if isinstance(f, Failure) or wanted(f.stamp_ns))
