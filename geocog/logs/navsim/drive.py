"""One NAVSIM scene: a few frames of history, the present, and what follows."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from geocog.logs.image_files import FileDrive
from geocog.logs.navsim.cameras import assign, calibrate
from geocog.logs.navsim.frames import Frame, ego_states
from geocog.logs.navsim.maps import find_map, read_map
from geocog.scene.ego import EgoTrack
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, compose, relative, rotate
from geocog.scene.roadmap import RoadMap
from geocog.scene.traffic import TrafficScene

_HUMAN_STEPS = 8
_USUAL_SIZE_PX = (1920, 1080)


def _in_world(agents: Agents, pose: Floats) -> Agents:
    boxes = agents.boxes.copy()
    boxes[:, [0, 1, 6]] = compose(pose, boxes[:, [0, 1, 6]])
    return dataclasses.replace(
        agents, boxes=boxes, velocities_mps=rotate(agents.velocities_mps, pose[2])
    )


def _size_px(path: Path) -> tuple[int, int]:
    """The logs do not hold it. An unreadable image fails when its frame is planned."""
    try:
        with PIL.Image.open(path) as image:
            return image.size
    except OSError:
        return _USUAL_SIZE_PX


class NavsimDrive(FileDrive):
    """Only the present frame is scored. A synthetic scene has `extended` in place of `future`."""

    def __init__(
        self,
        name: str,
        history: Sequence[Frame],
        future: Sequence[Frame],
        extended: Sequence[tuple[Agents, frozenset[str]]],
        sensors: Path,
        map_place: tuple[Path, str],
        chosen: Mapping[str, str],
    ) -> None:
        self._history, self._future, self._extended = history, future, extended
        self._map_place, now = map_place, history[-1]
        views = assign(now.cameras, chosen)
        files = [
            (frame.stamp_ns, view, sensors / frame.cameras[camera]["data_path"])
            for frame in history
            for view, camera in views.items()
            if camera in frame.cameras
        ]
        super().__init__(name, files)
        sizes = {
            view: _size_px(path) for stamp_ns, view, path in self._files if stamp_ns == now.stamp_ns
        }
        self.calibrations = [
            item
            for view, size_px in sizes.items()
            for item in calibrate(history[0].stamp_ns, view, now.cameras[views[view]], size_px)
        ]
        self.track = EgoTrack(ego_states([*history, *future]))
        self.commands = [frame.order for frame in history]
        self.scored = (now.stamp_ns, now.stamp_ns + 1)
        self.notes = [f"{view}: {camera}" for view, camera in views.items()]

    def agents(self, stamp_ns: int) -> Agents | None:
        frames = (*self._history, *self._future)
        return next((f.agents for f in frames if abs(f.stamp_ns - stamp_ns) < 100_000_000), None)

    def road(self) -> RoadMap:
        return read_map(find_map(*self._map_place))

    def traffic(self, stamp_ns: int) -> TrafficScene | None:
        now, history = self._history[-1], self._history
        if stamp_ns != now.stamp_ns:
            return None
        labelled = [
            (_in_world(f.agents, f.pose), f.red_lights) for f in (now, *self._future) if f.agents
        ]
        if (
            len(labelled) <= len(self._future)
            or len(labelled) + len(self._extended) <= _HUMAN_STEPS
        ):
            return None
        agents, red_lights = zip(*labelled, *self._extended, strict=True)
        driven = np.array([frame.pose for frame in self._future[:_HUMAN_STEPS]])
        return TrafficScene(
            self.road(),
            now.route,
            [frame.stamp_us for frame in history],
            np.array([frame.pose for frame in history]),
            np.array([frame.dynamics for frame in history]),
            agents,
            red_lights,
            relative(now.pose, driven) if self._future else None,
        )
