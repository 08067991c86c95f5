"""What a recording knows about one frame: the facts that every labeller starts from."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geocog.logs.drive import Drive, Span
from geocog.scene.errors import DriveError, Failure
from geocog.scene.observation import FRONT, CameraFrame, Observation
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, compose, rotate
from geocog.scene.roadmap import RoadMap
from geocog.scene.views import VirtualCamera
from geocog_training.labels.actions import HORIZON_S, action_of
from geocog_training.labels.cameras import label_camera

STEP_S = 0.5
TIMES_S = np.arange(1, round(HORIZON_S / STEP_S) + 1) * STEP_S
_LEAST_FUTURE_S = 1.0


@dataclass(frozen=True, eq=False)
class Future:
    """The known part of what the ego should do, and its speed and course in words."""

    times_s: Floats
    poses: Floats
    action: tuple[str, str]


def known_future(drive: Drive, observation: Observation) -> Future | None:
    """None in a drive's last second, which is too short to tell an action from."""
    poses, known = drive.target(observation.stamp_ns, TIMES_S)
    times_s, poses = TIMES_S[known], poses[known]
    if not known.any() or times_s[-1] < _LEAST_FUTURE_S:
        return None
    return Future(times_s, poses, action_of(observation.ego.forward_mps, times_s, poses))


def road_of(drive: Drive) -> RoadMap | None:
    """None also for a dataset whose maps were not downloaded."""
    try:
        return drive.road()
    except DriveError:
        return None


def moving_agents(drive: Drive, stamp_ns: int) -> Agents | None:
    """`drive.agents`, with missing velocities taken from the boxes half a second away."""
    if (agents := drive.agents(stamp_ns)) is None or np.isfinite(agents.velocities_mps).all():
        return agents
    pose, velocities = drive.track.poses_at(stamp_ns, [0.0])[0], agents.velocities_mps.copy()
    now = compose(pose, agents.boxes[:, [0, 1, 6]])[:, :2]
    for offset_s in (-STEP_S, STEP_S):
        if (unknown := ~np.isfinite(velocities).all(axis=1)).any():
            then = drive.labels_in_world(stamp_ns + round(offset_s * SECOND_NS))
            places = np.array([then[i][:2] if i in then else (np.nan,) * 2 for i in agents.ids])
            velocities[unknown] = rotate((places - now) / offset_s, -pose[2])[unknown]
    return dataclasses.replace(agents, velocities_mps=velocities)


@dataclass(frozen=True, eq=False)
class Moment:
    drive: Drive
    observation: Observation
    future: Future

    @property
    def frame(self) -> CameraFrame:
        return self.observation.cameras[FRONT]

    @property
    def camera(self) -> VirtualCamera:
        return label_camera(self.frame.calibration.lens)

    @property
    def status(self) -> str:
        speed_mps = round(self.observation.ego.forward_mps, 1) + 0.0
        return f"The speed is {speed_mps:.1f} m/s and the command is {self.observation.command}."


def front_observations(drive: Drive, span: Span | None = None) -> Iterator[Observation | Failure]:
    # Only the name matters: nothing is warped.
    return drive.observations([VirtualCamera(name=FRONT, width=1, height=1, focal_px=1)], span)
