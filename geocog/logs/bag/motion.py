"""The vehicle's track, gathered in arrays from odometry or from poses alone."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocog.logs import wire
from geocog.logs.bag.frames import Frames, in_order
from geocog.logs.input_messages import to_state
from geocog.scene.ego import BASE_FRAME, EgoState, EgoTrack
from geocog.scene.errors import OdometryError
from geocog.scene.poses import SECOND_NS, Floats, heading_of, wrap
from geocog.scene.rig import Mounts
from geocog.scene.synchroniser import HISTORY_NS

# A longer step would lag, and a shorter one would turn the noise of poses into speed.
_STEP_NS = 95_000_000
_LEAST_STEP_NS = 20_000_000


def _with_twists(stamps_ns: NDArray[np.int64], rows: Floats) -> tuple[NDArray[np.int64], Floats]:
    """Each gets the steady twist that leads to it from an earlier pose, or is left out."""
    earlier = np.maximum(np.searchsorted(stamps_ns, stamps_ns - _STEP_NS, "right") - 1, 0)
    steps_ns = stamps_ns - stamps_ns[earlier]
    known = (steps_ns >= _LEAST_STEP_NS) & (steps_ns <= HISTORY_NS)
    before, now, steps_s = rows[earlier[known], :3], rows[known], steps_ns[known] / SECOND_NS
    turn = wrap(now[:, 2] - before[:, 2])
    chord = now[:, 0] - before[:, 0] + 1j * (now[:, 1] - before[:, 1])
    velocity = chord * np.exp(-1j * (before[:, 2] + turn / 2)) / np.sinc(turn / (2 * np.pi))
    now[:, 4:] = np.stack([velocity.real, velocity.imag, turn], axis=1) / steps_s[:, None]
    return stamps_ns[known], now


class Motion:
    """`frames` are the world's and the body's. `derived` tells that the twist comes from poses."""

    def __init__(self) -> None:
        self.frames = ("", BASE_FRAME)
        self.derived = False
        self._stamps_ns, self._rows = array("q"), array("d")

    def __len__(self) -> int:
        return len(self._stamps_ns)

    def _add(self, state: EgoState) -> None:
        frames = state.frame, state.body_frame
        if self and frames != self.frames:
            raise OdometryError(f"the frames are {frames}, where the first were {self.frames}")
        self.frames = frames
        self._stamps_ns.append(state.stamp_ns)
        self._rows.extend(state.row)

    def add(self, message: Any, kind: str) -> None:
        if kind == wire.ODOMETRY:
            twist = message.twist.twist
            self._add(to_state(message.header, message.pose.pose, twist, message.child_frame_id))
        else:
            self._add(to_state(message.header, getattr(message.pose, "pose", message.pose)))

    def follow(self, frames: Frames, child: str) -> None:
        stamps_ns, rows = frames.history(child)
        names = frames.parent(child), child
        for stamp_ns, row in zip(stamps_ns, rows, strict=True):
            x, y, z, *turn = row.tolist()
            self._add(EgoState(int(stamp_ns), x, y, heading_of(*turn), z, 0.0, 0.0, 0.0, *names))

    def track(self, mounts: Mounts) -> EgoTrack:
        """Of `base_link`, where `mounts` lead there. It takes over what has been gathered."""
        stamps_ns, rows = in_order(self._stamps_ns, self._rows)
        self._stamps_ns, self._rows = array("q"), array("d")
        # Many localisers publish Odometry and leave its twist at zero.
        self.derived = not rows[:, 4:6].any() and bool((rows[:, :2] != rows[0, :2]).any())
        if self.derived:
            stamps_ns, rows = _with_twists(stamps_ns, rows)
            if not len(rows):
                raise OdometryError(
                    f"the poses are too few, or over {HISTORY_NS / SECOND_NS} s apart, to give a "
                    "speed; choose another source with --topic odometry=NAME"
                )
        track = EgoTrack.from_arrays(stamps_ns, rows, self.frames)
        if (body_frame := mounts.at_base(track[0]).body_frame) != track.body_frame:
            for index, state in enumerate(track):
                rows[index] = mounts.at_base(state).row
            track.body_frame = body_frame
        return track
