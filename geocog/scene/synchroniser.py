"""Turns a stream of inputs into observations, the same way live and offline."""

import bisect
import math
from collections.abc import Sequence
from typing import TypeVar

from geocog.scene.ego import Command, Direction, EgoState, EgoTrack
from geocog.scene.errors import (
    CalibrationError,
    CommandError,
    Failure,
    GeocogError,
    ImageError,
    OdometryError,
)
from geocog.scene.images import CameraImage
from geocog.scene.observation import CameraFrame, Observation
from geocog.scene.plan import Percept
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Lens, Mount, Mounts
from geocog.scene.views import VirtualCamera

# What a vehicle or a recording gives.
Input = Mount | Lens | EgoState | Command | CameraImage
Event = Input | Percept

HISTORY_NS = 2_500_000_000
MAX_ODOMETRY_AGE_NS = 300_000_000
MAX_CAMERA_SKEW_NS = 60_000_000
# How late an image may be and still find its history.
_KEPT_NS = HISTORY_NS + 5 * SECOND_NS
_MAX_KEPT = 20_000
# So far beyond what its own speed explains, odometry has jumped. Some report no speed at all.
_JUMP_M, _JUMP_MPS = 2.0, 15.0

_Stamped = TypeVar("_Stamped", EgoState, Command)


def _up_to(items: list[_Stamped], stamp_ns: int) -> int:
    return bisect.bisect_right(items, stamp_ns, key=lambda item: item.stamp_ns)


def _remember(items: list[_Stamped], item: _Stamped) -> None:
    """Insert in time order, and forget all but the last of what is too old to matter."""
    items.insert(_up_to(items, item.stamp_ns), item)
    del items[: max(_up_to(items, item.stamp_ns - _KEPT_NS) - 1, len(items) - _MAX_KEPT, 0)]


def _continues(last: EgoState, state: EgoState) -> bool:
    """Whether the two belong to one history."""
    gap_ns, speed_mps = (
        state.stamp_ns - last.stamp_ns,
        max(abs(s.forward_mps) for s in (last, state)),
    )
    reach_m = _JUMP_M + (speed_mps + _JUMP_MPS) * abs(gap_ns) / SECOND_NS
    return (
        -SECOND_NS <= gap_ns <= _KEPT_NS
        and (state.frame, state.body_frame) == (last.frame, last.body_frame)
        and math.dist(last.row[:2], state.row[:2]) <= reach_m
    )


class Synchroniser:
    """Joins the images of `cameras`, or a percept, with the odometry and command of their time.

    A set of images waits for every camera that is required, or is calibrated and was there last
    time. If one that is not required stays away, the set goes out without it when the next set
    begins, and later ones no longer wait. `dropped` counts the images that went into no set.
    With `command_timeout_s`, a frame fails unless it has a known command that is no older.
    """

    def __init__(
        self, cameras: Sequence[VirtualCamera], command_timeout_s: float | None = None
    ) -> None:
        self.dropped = 0
        self._command_timeout_s, self._commanded_ns = command_timeout_s, 0
        self._cameras = [camera.name for camera in cameras]
        self._required = {camera.name for camera in cameras if camera.required}
        self._absent: set[str] = set()
        self._images: dict[str, CameraImage] = {}
        self._lenses: dict[str, Lens] = {}
        self._mounts = Mounts()
        self._states: list[EgoState] = []
        self._commands: list[Command] = []

    def add(self, event: Event) -> list[Observation | Failure]:
        """The frames that `event` completes, oldest first."""
        match event:
            case Mount():
                self._mounts.add(event)
            case Lens():
                self._lenses[event.camera] = event
            case EgoState():
                try:
                    self._add_state(event)
                except CalibrationError as error:
                    return [Failure.of(event.stamp_ns, error)]
            case Command():
                # A command replaces any for a later time, so an unstamped one takes effect too.
                del self._commands[_up_to(self._commands, event.stamp_ns - 1) :]
                _remember(self._commands, event)
                self._commanded_ns = self._states[-1].stamp_ns if self._states else 0
            case CameraImage() if event.camera in self._cameras:
                return self._add_image(event)
            case Percept():
                return [self._observe(event.stamp_ns, {}, event)]
        return []

    def _add_state(self, state: EgoState) -> None:
        state = self._mounts.at_base(state)
        if self._states and not _continues(self._states[-1], state):
            self._states.clear()
        _remember(self._states, state)

    def _add_image(self, image: CameraImage) -> list[Observation | Failure]:
        waiting, found = self._images, []
        gaps_ns = [abs(other.stamp_ns - image.stamp_ns) for other in waiting.values()]
        if image.camera in waiting or max(gaps_ns, default=0) > MAX_CAMERA_SKEW_NS:
            if self._required <= waiting.keys():
                if image.camera not in self._required and self._is_late(image):
                    self.dropped += 1
                    return []
                self._absent = set(self._cameras) - waiting.keys()
                found.append(self._release())
            else:
                near = zip(waiting, gaps_ns, strict=True)
                kept = {name for name, gap in near if gap <= MAX_CAMERA_SKEW_NS} - {image.camera}
                self.dropped += len(waiting) - len(kept)
                self._images = {name: waiting[name] for name in kept}
        self._absent.discard(image.camera)
        self._images[image.camera] = image
        if (
            self._required | (self._lenses.keys() & set(self._cameras) - self._absent)
            <= self._images.keys()
        ):
            found.append(self._release())
        return found

    def _is_late(self, image: CameraImage) -> bool:
        return all(image.stamp_ns <= other.stamp_ns for other in self._images.values())

    def _release(self) -> Observation | Failure:
        images, self._images = self._images, {}
        return self._observe(max(image.stamp_ns for image in images.values()), images)

    def _observe(
        self, stamp_ns: int, images: dict[str, CameraImage], percept: Percept | None = None
    ) -> Observation | Failure:
        try:
            past = self._past(stamp_ns)
            frames = {name: self._frame(image, past.body_frame) for name, image in images.items()}
            command = self._command(stamp_ns)
        except GeocogError as error:
            return Failure.of(stamp_ns, error)
        cameras = {name: frame for name in self._cameras if (frame := frames.get(name))}
        return Observation(stamp_ns, cameras, past, command, percept)

    def _command(self, stamp_ns: int) -> Direction:
        given = _up_to(self._commands, stamp_ns)
        command = self._commands[given - 1] if given else Command(0, "unknown")
        if (timeout_s := self._command_timeout_s) is None:
            return command.direction
        if command.direction == "unknown":
            raise CommandError("the command is unknown; publish one, or a route from where it is")
        if (age_s := (stamp_ns - (command.stamp_ns or self._commanded_ns)) / SECOND_NS) > timeout_s:
            raise CommandError(
                f"the command has expired: it is {age_s:.1f} s old, and command_timeout_s is "
                f"{timeout_s:g}; repeat it more often, on the camera's clock"
            )
        return command.direction

    def _past(self, stamp_ns: int) -> EgoTrack:
        if not self._states:
            raise OdometryError("no odometry has arrived; check the odometry topic")
        end = _up_to(self._states, stamp_ns)
        age_ns = stamp_ns - self._states[max(end - 1, 0)].stamp_ns
        if not 0 <= age_ns <= MAX_ODOMETRY_AGE_NS:
            if not stamp_ns:
                raise ImageError("the image's stamp is zero; have its driver stamp the exposure")
            raise OdometryError(
                f"no odometry in the {MAX_ODOMETRY_AGE_NS / SECOND_NS} s up to the image: the "
                f"nearest is {abs(age_ns) / SECOND_NS:.3f} s {'older' if end else 'newer'}; "
                "check that it runs, on the camera's clock"
            )
        start = max(_up_to(self._states, stamp_ns - HISTORY_NS) - 1, 0)
        return EgoTrack(self._states[start:end])

    def _frame(self, image: CameraImage, body_frame: str) -> CameraFrame | None:
        """None for an uncalibrated camera that is not required."""
        try:
            if (lens := self._lenses.get(image.camera)) is None:
                raise CalibrationError(
                    f"no CameraInfo has arrived for the {image.camera} camera; check its topic"
                )
            return CameraFrame(image, self._mounts.calibration(lens, body_frame))
        except CalibrationError:
            if image.camera in self._required:
                raise
            self.dropped += 1
            return None
