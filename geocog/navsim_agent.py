"""A bundle as an agent of NAVSIM's own scripts, which must be installed beside geocog."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from navsim.agents.abstract_agent import AbstractAgent
from navsim.common.dataclasses import SensorConfig, Trajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

from geocog.logs.navsim.cameras import NAMES, assign, calibrate
from geocog.logs.navsim.frames import Frame, ego_states
from geocog.logs.navsim.submission import TIMES_S
from geocog.planners import load_planner
from geocog.planners.selection import EXACT
from geocog.scene.errors import Failure, InferenceError
from geocog.scene.images import CameraImage
from geocog.scene.synchroniser import Input, Synchroniser

_PERIOD_US = 500_000


def _frame(index: int, status: Any, cameras: Any) -> Frame:
    given = {name: getattr(cameras, name.lower()) for name in NAMES}
    entries = {
        name: vars(camera) | {"cam_intrinsic": camera.intrinsics}
        for name, camera in given.items()
        if camera.image is not None
    }
    dynamics = np.array([*status.ego_velocity, *status.ego_acceleration], float)
    pose = np.array(status.ego_pose, float)
    return Frame((1 + index) * _PERIOD_US, pose, dynamics, status.driving_command, entries)


class GeocogAgent(AbstractAgent):
    """`cameras` maps a bundle's cameras to NAVSIM's, where the nearest one is not wanted."""

    def __init__(
        self, bundle: str, backend: str = EXACT, cameras: Mapping[str, str] | None = None
    ) -> None:
        self._sampling = TrajectorySampling(time_horizon=4, interval_length=0.5)
        version_2 = "trajectory_sampling" in inspect.signature(AbstractAgent.__init__).parameters
        super().__init__(*[self._sampling] * version_2)
        self._source, self._chosen = (bundle, backend), dict(cameras or {})

    def name(self) -> str:
        return "geocog"

    def initialize(self) -> None:
        self._planner = load_planner(*self._source)

    def get_sensor_config(self) -> Any:
        return SensorConfig(**{name.lower(): True for name in NAMES}, lidar_pc=False)

    def compute_trajectory(self, agent_input: Any) -> Any:
        planner, given = (
            self._planner,
            zip(agent_input.ego_statuses, agent_input.cameras, strict=True),
        )
        frames = [_frame(index, *pair) for index, pair in enumerate(given)]
        names = [camera.name for camera in planner.cameras]
        views = {v: c for v, c in assign(frames[-1].cameras, self._chosen).items() if v in names}
        events: list[Input] = [*ego_states(frames), *(frame.order for frame in frames)]
        for view, camera in views.items():
            height, width, _ = (entry := frames[-1].cameras[camera])["image"].shape
            events += calibrate(0, view, entry, (width, height))
        for frame in frames if planner.remembers else frames[-1:]:
            images = {v: frame.cameras[c]["image"] for v, c in views.items() if c in frame.cameras}
            events += [CameraImage.from_rgb(frame.stamp_ns, *image) for image in images.items()]
        synchroniser, plan = Synchroniser(planner.cameras), None
        planner.reset()
        for observation in (seen for event in events for seen in synchroniser.add(event)):
            if isinstance(observation, Failure):
                raise InferenceError(observation.message)
            plan = planner.plan(observation)
        if plan is None or plan.stamp_ns != frames[-1].stamp_ns:
            raise InferenceError("the present frame lacks a camera that the bundle requires")
        return Trajectory(plan.at(TIMES_S).astype(np.float32), self._sampling)
