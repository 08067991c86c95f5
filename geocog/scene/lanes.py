"""Where the map's lanes lead from a pose."""

import functools
import math

import numpy as np

from geocog.scene.ego import Direction
from geocog.scene.path import Path
from geocog.scene.poses import Floats, rotate, wrap
from geocog.scene.roadmap import RoadMap

SIDES = {"left": 1, "right": -1}

_ASIDE_M, _ASKEW_RAD = 2.2, math.radians(30)
_JOINT_M = 0.5
_MOST_LANES = 12


class _Lanes:
    def __init__(self, road: RoadMap) -> None:
        every = (lane.baseline for lane in (*road.lanes, *road.lane_connectors))
        lines = [line for line in every if math.dist(line[0], line[len(line) // 2]) > 1e-3]
        self.path = functools.lru_cache(1024)(lambda index: Path(lines[index]))
        rows = [(line[0], line.min(axis=0), line.max(axis=0)) for line in lines]
        self._starts, self._low, self._high = np.reshape(rows, (-1, 3, 2)).swapaxes(0, 1)
        self.turn_rad = functools.lru_cache(1024)(self._turn_rad)

    def _turn_rad(self, index: int) -> float:
        path = self.path(index)
        return float(np.diff(path.at([0, path.length_m])[:, 2])[0])

    def around(self, xy: Floats) -> list[int]:
        near = (self._low - _ASIDE_M <= xy) & (xy <= self._high + _ASIDE_M)
        return np.flatnonzero(near.all(axis=1)).tolist()

    def after(self, index: int) -> list[int]:
        gaps_m = np.abs(self._starts - self.path(index).xy[-1]).max(axis=1)
        return [other for other in np.flatnonzero(gaps_m < _JOINT_M).tolist() if other != index]


_lanes = functools.lru_cache(64)(_Lanes)


def lane_ahead(
    road: RoadMap, world_from_base: Floats, start: Floats, command: Direction, ahead_m: Floats
) -> Floats:
    """Points `[n, 2]` that lie `ahead_m` on from the pose `start`, as far aside in the lane as it
    is. Both are in the vehicle's frame. The command chooses at a fork. Off the lanes, none.
    """
    lanes, side = _lanes(road), SIDES.get(command, 0)
    xy = world_from_base[:2] + rotate(start[:2], world_from_base[2])

    def unwanted(index: int) -> float:
        return -side * lanes.turn_rad(index) if side else abs(lanes.turn_rad(index))

    fits = []
    for index in lanes.around(xy):
        path = lanes.path(index)
        station_m, left_m = map(float, path.project(xy))
        if abs(left_m) < _ASIDE_M and -_JOINT_M < station_m < path.length_m:
            askew_rad = abs(wrap(path.at(station_m)[2] - start[2] - world_from_base[2]))
            if askew_rad < _ASKEW_RAD:
                misfit = abs(left_m) + 5 * askew_rad + 0.2 * unwanted(index)
                fits.append((misfit, index, station_m, left_m))
    if not fits:
        return np.zeros((0, 2))
    _, index, station_m, left_m = min(fits)
    lines, length_m = [lanes.path(index).xy], lanes.path(index).length_m
    while length_m < station_m + ahead_m[-1] and len(lines) < _MOST_LANES:
        if not (options := lanes.after(index)):
            break
        path = lanes.path(index := min(options, key=unwanted))
        lines.append(path.xy[1:])
        length_m += path.length_m
    way = Path(np.vstack(lines)) if len(lines) > 1 else lanes.path(index)
    points = way.at(station_m + ahead_m, left_m)[:, :2]
    return rotate(points - world_from_base[:2], -world_from_base[2])
