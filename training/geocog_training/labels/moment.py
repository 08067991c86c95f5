"""What a recording knows about one frame: the facts that every labeller starts from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geocog.logs.drive import Drive, Span
from geocog.models.wcog.actions import HORIZON_S, action_of
from geocog.scene.errors import Failure
from geocog.scene.observation import FRONT, CameraFrame, Observation
from geocog.scene.poses import Floats
from geocog.scene.views import VirtualCamera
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
