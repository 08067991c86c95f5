"""Commands from a route."""

import numpy as np

from geocog.scene.ego import Command, EgoState, direction_to
from geocog.scene.errors import MessageError
from geocog.scene.path import Path
from geocog.scene.poses import Floats, relative

_AHEAD_M, _AHEAD_S = 20.0, 3.0
_BEHIND_M, _SEARCHED_M, _LOST_M = 10.0, 60.0, 10.0


class Route:
    """A line `[n, 2]` in the odometry's world frame. It may cross itself."""

    def __init__(self, xy: Floats) -> None:
        if len(xy) < 2 or not np.isfinite(xy).all() or np.ptp(xy, axis=0).max() < 0.1:
            raise MessageError("a route needs two different points, and no NaN")
        self.path = Path(xy)
        self._station_m: float | None = None

    @property
    def arrived(self) -> bool:
        """Whether the vehicle was at or past the end when it was last followed."""
        return self._station_m == self.path.length_m

    def follow(self, xy: Floats) -> float | None:
        """How far along the vehicle is, unless it is off the route."""
        last_m, self._station_m = self._station_m, None
        near = [] if last_m is None else [(last_m - _BEHIND_M, last_m + _SEARCHED_M)]
        for within_m in [*near, (-np.inf, np.inf)]:
            station_m = float(self.path.project(xy, within_m)[0].clip(0, self.path.length_m))
            if np.linalg.norm(self.path.at(station_m)[:2] - xy) < _LOST_M:
                self._station_m = station_m
                break
        return self._station_m

    def command(self, ego: EgoState) -> Command:
        """By where the route lies 20 m or 3 s on, whichever is further."""
        if (station_m := self.follow(ego.pose[:2])) is None:
            return Command(ego.stamp_ns, "unknown")
        ahead_m = max(_AHEAD_M, _AHEAD_S * ego.forward_mps)
        here, there = self.path.at([station_m, station_m + ahead_m])
        return Command(ego.stamp_ns, direction_to(relative(here, there)[1]))
