"""What happened in one run of the simulator, as a drive. Images are drawn when they are read."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geocog.logs.drive import ALWAYS, Drive, Span
from geocog.safety.trajectory import STEP_NS
from geocog.scene.ego import Command, EgoState, EgoTrack
from geocog.scene.errors import Failure
from geocog.scene.images import CameraImage
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, interpolate, relative
from geocog.scene.roadmap import RoadMap
from geocog.scene.traffic import TrafficScene
from geocog.scene.views import VirtualCamera
from geocog.sim.cameras import Cameras, View
from geocog.sim.expert import TIMES_S
from geocog.sim.roads import Layout
from geocog.sim.seeds import name_of, start_ns

# How long the traffic is followed after the end, so that the last plans have a future.
AFTERMATH_STEPS = 50
_LABELLED_M = 120.0
_NAVSIM_STEPS = 5
_NAVSIM_CATEGORIES = {"pedestrian": "pedestrian", "obstacle": "barrier"}


@dataclass(frozen=True, eq=False)
class Moment:
    """`advice` is the expert's plan from here: poses at its `TIMES_S`, in the vehicle's frame."""

    ego: EgoState
    command: Command
    advice: Floats


class Episode(Drive):
    """It grows as the world runs, and holds numbers only.

    For each step, `others` has a row for each road user: its box `[7]` in the world, its speed,
    and whether it brakes. `last_views` are those of the last images that were read.
    """

    simulated = True

    def __init__(
        self, seed: int, layout: Layout, route: Sequence[str], categories: Sequence[str], scale: int
    ) -> None:
        self.seed, self.name, self.route = seed, name_of(seed), route
        self.moments: list[Moment] = []
        self.others: list[Floats] = []
        self._wanted: Callable[[int], bool] = lambda _: True
        self.last_views: list[View] = []
        self.notes = [f"simulated, from seed {seed}"]
        self.cameras = Cameras(seed, layout, scale)
        self.calibrations = [part for pair in self.cameras.rig.values() for part in pair]
        self._layout, self._categories = layout, categories

    def finish(self) -> None:
        self.track = EgoTrack(moment.ego for moment in self.moments)
        self.commands = [moment.command for moment in self.moments]
        self.frames = dict.fromkeys(self.cameras.rig, len(self.moments))

    def step_of(self, stamp_ns: int) -> int:
        return round((stamp_ns - start_ns(self.seed)) / STEP_NS)

    def views(self, step: int, names: Sequence[str]) -> Iterator[View]:
        rows, cameras = self.others[step], self.cameras
        blocks = cameras.blocks(self._categories, rows[:, :7], (rows[:, 8] > 0).tolist())
        for name in names:
            if name in cameras.rig:
                yield cameras.render(name, self.moments[step].ego.pose, blocks)

    def images(self, cameras: Sequence[str], span: Span | None = None) -> Iterator[CameraImage]:
        first, last = (-((start_ns(self.seed) - end_ns) // STEP_NS) for end_ns in span or ALWAYS)
        for step in range(max(first, 0), min(last, len(self.moments))):
            if self._wanted(stamp_ns := self.moments[step].ego.stamp_ns):
                self.last_views = list(self.views(step, cameras))
                yield from (
                    CameraImage.from_rgb(stamp_ns, v.camera, v.rgb) for v in self.last_views
                )

    def observations(
        self,
        cameras: Sequence[VirtualCamera],
        span: Span | None = None,
        wanted: Callable[[int], bool] = lambda _: True,
    ) -> Iterator[Observation | Failure]:
        """What is not wanted is not drawn."""
        everything, self._wanted = self._wanted, wanted
        try:
            yield from super().observations(cameras, span)
        finally:
            self._wanted = everything

    def scorable(self, stamp_ns: int) -> bool:
        return 0 <= self.step_of(stamp_ns) < len(self.moments)

    def agents_at(self, step: int, pose: Floats, within_m: float = np.inf) -> Agents:
        """In the frame of a world `pose`."""
        rows = self.others[step]
        near = np.flatnonzero(np.linalg.norm(rows[:, :2] - pose[:2], axis=1) < within_m)
        boxes = rows[near, :7]
        boxes[:, [0, 1, 6]] = relative(pose, boxes[:, [0, 1, 6]])
        velocities = rows[near, 7:8] * np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
        categories = tuple(self._categories[index] for index in near.tolist())
        return Agents(tuple(map(str, near)), categories, boxes, velocities, np.ones(len(near)))

    def agents(self, stamp_ns: int) -> Agents | None:
        if not 0 <= (step := self.step_of(stamp_ns)) < len(self.others):
            return None
        known = step < len(self.moments) and self.moments[step].ego.stamp_ns == stamp_ns
        pose = self.moments[step].ego.pose if known else self.track.poses_at(stamp_ns, [0.0])[0]
        return self.agents_at(step, pose, _LABELLED_M)

    def labels_in_world(self, stamp_ns: int) -> dict[str, Floats]:
        if not 0 <= (step := self.step_of(stamp_ns)) < len(self.others):
            return {}
        return {str(index): pose for index, pose in enumerate(self.others[step][:, [0, 1, 6]])}

    def target(self, stamp_ns: int, times_s: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The expert's plan, whoever drove: so a planner's own mistakes teach it to recover."""
        advice = self.moments[self.step_of(stamp_ns)].advice
        return interpolate(times_s, TIMES_S, advice), times_s <= TIMES_S[-1] + 1e-9

    @cached_property
    def _road(self) -> RoadMap:
        return self._layout.roadmap()

    def road(self) -> RoadMap:
        return self._road

    def traffic(self, stamp_ns: int) -> TrafficScene | None:
        if not self.scorable(stamp_ns):
            return None
        now = self.step_of(stamp_ns)
        past = [self.moments[step].ego for step in range(now, -1, -_NAVSIM_STEPS)[:4][::-1]]
        rates = [self.track.acceleration_mps2(ego.stamp_ns, 0.2) for ego in past]
        agents = []
        for step in range(now, now + AFTERMATH_STEPS + 1, _NAVSIM_STEPS):
            found = self.agents_at(step, np.zeros(3))
            kinds = tuple(_NAVSIM_CATEGORIES.get(kind, "vehicle") for kind in found.categories)
            agents.append(dataclasses.replace(found, categories=kinds))
        return TrafficScene(
            self.road(),
            self.route,
            [ego.stamp_ns // 1000 for ego in past],
            np.array([ego.pose for ego in past]),
            np.hstack([[ego.velocity_mps for ego in past], rates]),
            agents,
            [frozenset()] * len(agents),
            self.moments[now].advice[_NAVSIM_STEPS::_NAVSIM_STEPS],
        )
