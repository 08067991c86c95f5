"""Turns a stream of inputs into observations, the same way live and offline."""

import bisect
from collections.abc import Sequence
from typing import TypeVar

from geocog.scene.ego import Command, EgoState, EgoTrack
from geocog.scene.errors import CalibrationError, OdometryError
from geocog.scene.images import CameraImage
from geocog.scene.observation import CameraFrame, Observation
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Lens, Mount, Mounts

Event = Mount | Lens | EgoState | Command | CameraImage

HISTORY_NS = 2_500_000_000
MAX_ODOMETRY_AGE_NS = 300_000_000
MAX_CAMERA_SKEW_NS = 60_000_000
# How late an image may be and still find its history.
_KEPT_NS = HISTORY_NS + 5 * SECOND_NS
_MAX_KEPT = 20_000

_Stamped = TypeVar("_Stamped", EgoState, Command)


def _up_to(items: list[_Stamped], stamp_ns: int) -> int:
    return bisect.bisect_right(items, stamp_ns, key=lambda item: item.stamp_ns)


def _remember(items: list[_Stamped], item: _Stamped) -> None:
    """Insert in time order, and forget all but the last of what is too old to matter."""
    items.insert(_up_to(items, item.stamp_ns), item)
    del items[: max(_up_to(items, item.stamp_ns - _KEPT_NS) - 1, len(items) - _MAX_KEPT, 0)]


class Synchroniser:
    """`dropped` counts the images that found no partners from the other cameras."""

    def __init__(self, cameras: Sequence[str]) -> None:
        self.dropped = 0
        self._cameras = tuple(cameras)
        self._images: dict[str, CameraImage] = {}
        self._lenses: dict[str, Lens] = {}
        self._mounts = Mounts()
        self._states: list[EgoState] = []
        self._commands: list[Command] = []

    def add(self, event: Event) -> Observation | None:
        """An observation if `event` completes a set of images; an error if that set is unusable."""
        match event:
            case Mount():
                self._mounts.add(event)
            case Lens():
                self._lenses[event.camera] = event
            case EgoState():
                self._add_state(event)
            case Command():
                # A command replaces any for a later time, so an unstamped one takes effect too.
                del self._commands[_up_to(self._commands, event.stamp_ns - 1) :]
                _remember(self._commands, event)
            case CameraImage() if event.camera in self._cameras:
                return self._add_image(event)
        return None

    def _add_state(self, state: EgoState) -> None:
        state = self._mounts.at_base(state)
        if self._states:
            last = self._states[-1]
            restarted = state.stamp_ns < last.stamp_ns - SECOND_NS
            if restarted or (state.frame, state.body_frame) != (last.frame, last.body_frame):
                self._states.clear()
        _remember(self._states, state)

    def _add_image(self, image: CameraImage) -> Observation | None:
        partners = {
            name: other
            for name, other in self._images.items()
            if name != image.camera and abs(other.stamp_ns - image.stamp_ns) <= MAX_CAMERA_SKEW_NS
        }
        self.dropped += len(self._images) - len(partners)
        self._images = partners | {image.camera: image}
        if len(self._images) < len(self._cameras):
            return None
        images, self._images = self._images, {}
        stamp_ns = max(image.stamp_ns for image in images.values())
        past = self._past(stamp_ns)
        frames = {name: self._frame(images[name], past.body_frame) for name in self._cameras}
        given = _up_to(self._commands, stamp_ns)
        command = self._commands[given - 1].direction if given else "unknown"
        return Observation(stamp_ns, frames, past, command)

    def _past(self, stamp_ns: int) -> EgoTrack:
        if not self._states:
            raise OdometryError("no odometry has arrived; check the odometry topic")
        end = _up_to(self._states, stamp_ns)
        age_ns = stamp_ns - self._states[max(end - 1, 0)].stamp_ns
        if not 0 <= age_ns <= MAX_ODOMETRY_AGE_NS:
            raise OdometryError(
                f"no odometry in the {MAX_ODOMETRY_AGE_NS / SECOND_NS} s up to the image: the "
                f"nearest is {abs(age_ns) / SECOND_NS:.3f} s {'older' if end else 'newer'}; "
                "check that it runs, on the camera's clock"
            )
        start = max(_up_to(self._states, stamp_ns - HISTORY_NS) - 1, 0)
        return EgoTrack(self._states[start:end])

    def _frame(self, image: CameraImage, body_frame: str) -> CameraFrame:
        if (lens := self._lenses.get(image.camera)) is None:
            raise CalibrationError(
                f"no CameraInfo has arrived for the {image.camera} camera; check its topic"
            )
        return CameraFrame(image, self._mounts.calibration(lens, body_frame))
