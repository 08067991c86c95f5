"""The vehicle's own motion and the driver's intent."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geocog.scene.errors import OdometryError
from geocog.scene.poses import SECOND_NS, Floats, coast, compose, interpolate, relative

BASE_FRAME = "base_link"

Direction = Literal["unknown", "left", "straight", "right"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)


def direction_to(left_m: float) -> Direction:
    """As the benchmarks name the way to a place ahead."""
    return "left" if left_m >= 2 else "right" if left_m <= -2 else "straight"


@dataclass(frozen=True)
class Command:
    """Where to go from `stamp_ns` on. `from_future` marks one read off the driven path."""

    stamp_ns: int
    direction: Direction
    from_future: bool = False


@dataclass(frozen=True)
class EgoState:
    """One odometry sample: the pose of `body_frame` in `frame`, and its twist in its own axes."""

    stamp_ns: int
    x_m: float
    y_m: float
    heading_rad: float
    z_m: float
    forward_mps: float
    left_mps: float
    yaw_rate_rps: float
    frame: str = "map"
    body_frame: str = BASE_FRAME

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.row)):
            raise OdometryError("odometry holds NaN or infinity; check the localisation")

    @property
    def row(self) -> tuple[float, ...]:
        pose = (self.x_m, self.y_m, self.heading_rad, self.z_m)
        return (*pose, self.forward_mps, self.left_mps, self.yaw_rate_rps)

    @property
    def pose(self) -> Floats:
        return np.array([self.x_m, self.y_m, self.heading_rad])

    @property
    def velocity_mps(self) -> Floats:
        return np.array([self.forward_mps, self.left_mps])


class EgoTrack:
    """At least one state, held as arrays in time order. Of equal stamps the first counts."""

    def __init__(self, states: Iterable[EgoState]) -> None:
        stamps, rows = [], []
        for state in states:
            stamps.append(state.stamp_ns)
            rows.append(state.row)
            self.frame, self.body_frame = state.frame, state.body_frame
        if not stamps:
            raise OdometryError("there is no valid odometry")
        self.stamps_ns, order = np.unique(np.array(stamps, np.int64), return_index=True)
        self._rows: Floats = np.array(rows)[order]

    @classmethod
    def from_arrays(
        cls, stamps_ns: NDArray[np.int64], rows: Floats, frames: tuple[str, str]
    ) -> "EgoTrack":
        """From rising stamps and each state's `row`: an hour of objects takes far more memory."""
        track = cls.__new__(cls)
        track.stamps_ns, track._rows, (track.frame, track.body_frame) = stamps_ns, rows, frames
        return track

    @property
    def poses(self) -> Floats:
        return self._rows[:, :3]

    def __getitem__(self, index: int) -> EgoState:
        x, y, heading, z, forward, left, yaw_rate = self._rows[index].tolist()
        stamp_ns, frames = int(self.stamps_ns[index]), (self.frame, self.body_frame)
        return EgoState(stamp_ns, x, y, heading, z, forward, left, yaw_rate, *frames)

    def __iter__(self) -> Iterator[EgoState]:
        return (self[index] for index in range(len(self.stamps_ns)))

    @property
    def distance_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.poses[:, :2], axis=0), axis=1).sum())

    @property
    def heading_change_rad(self) -> float:
        """The net turn, positive to the left."""
        return float(np.unwrap(self.poses[:, 2])[-1] - self.poses[0, 2])

    def _window(self, stamp_ns: int, offsets_s: Floats) -> tuple[Floats, Floats]:
        """The times and rows that enclose the offsets, so that cost ignores the track's length."""
        reach = (np.array([offsets_s.min(), offsets_s.max()]) * SECOND_NS).astype(np.int64)
        first, last = np.searchsorted(self.stamps_ns, stamp_ns + reach)
        span = slice(max(first - 1, 0), last + 1)
        return (self.stamps_ns[span] - stamp_ns) / SECOND_NS, self._rows[span]

    def poses_at(self, stamp_ns: int, offsets_s: ArrayLike) -> Floats:
        """World poses `[n, 3]`. Beyond either end the vehicle coasts on that end's twist."""
        offsets = np.asarray(offsets_s, float)
        times, rows = self._window(stamp_ns, offsets)
        poses = interpolate(offsets, times, rows[:, :3])
        for end, outside in ((0, offsets < times[0]), (-1, offsets > times[-1])):
            moved = coast(rows[end, 4:6], rows[end, 6], offsets[outside] - times[end])
            poses[outside] = compose(rows[end, :3], moved)
        return poses

    def acceleration_mps2(self, stamp_ns: int, window_s: float = 0.5) -> Floats:
        """Forward and leftward acceleration, from the change of twist up to `stamp_ns`."""
        times, rows = self._window(stamp_ns, np.array([-window_s, 0.0]))
        end = min(times[-1], 0.0)
        start = max(times[0], -window_s)
        before, after = np.array([np.interp([start, end], times, v) for v in rows[:, 4:].T]).T
        # A span of a few samples would turn sensor noise into metres a second squared.
        change = (after - before)[:2] / max(end - start, window_s / 2)
        return change + after[2] * np.array([-after[1], after[0]])

    def future(self, stamp_ns: int, times_s: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The driven poses `[n, 3]` in the frame at `stamp_ns`, and which the track reaches."""
        poses = self.poses_at(stamp_ns, np.append(0.0, times_s))
        known = times_s <= (self.stamps_ns[-1] - stamp_ns) / SECOND_NS
        return relative(poses[0], poses[1:]), known

    def command(self, stamp_ns: int) -> Command:
        """The benchmarks' command: a turn if the path is 2 m to one side 3 s later."""
        ahead_s = np.clip((self.stamps_ns[-1] - stamp_ns) / SECOND_NS, 0.0, 3.0)
        left_m = self.future(stamp_ns, np.array([ahead_s]))[0][0, 1]
        return Command(stamp_ns, direction_to(left_m), from_future=True)
