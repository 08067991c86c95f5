"""PDM-Closed's proposals on one path: the intelligent driver model at five target speeds."""

import math
from typing import NamedTuple

import numpy as np
import shapely
import shapely.ops

from geocog.compiled import compiled
from geocog.metrics.navsim import ego
from geocog.metrics.navsim.geometry import (
    Bools,
    Geometries,
    Ints,
    Shapes,
    advance,
    box_distance,
    box_polygons,
    pack,
)
from geocog.metrics.navsim.idm import Driver, idm_acceleration_mps2
from geocog.metrics.navsim.paths import ARC, pose_at, project
from geocog.metrics.navsim.tracks import FORECAST_STRIDE, Tracks
from geocog.scene.poses import Floats

_DRIVER = Driver(acceleration_mps2=1.5, deceleration_mps2=3.0, exponent=10.0)
_MIN_ARC_M = 1e-5
# A proposal's row: its pose, then its arc length and speed.
_SPEED = 4


class _Leaders(NamedTuple):
    """Obstacles in a corridor. Those of forecast frame `i` are `starts[i]` to `starts[i + 1]`."""

    shapes: Shapes
    starts: Ints
    arcs_m: Floats
    headings_rad: Floats
    speeds_mps: Floats
    is_light: Bools


class Obstacles:
    """The forecast objects and then the red connectors, at each frame of the forecast."""

    def __init__(self, tracks: Tracks, lights: Geometries, ego_box: Floats) -> None:
        objects = box_polygons(tracks.boxes[:, ::FORECAST_STRIDE]).T
        self._polygons = np.hstack([objects, np.tile(lights, (len(objects), 1))])
        # Of equally near leaders, the official one is the first that such a tree lists.
        self._trees = [shapely.STRtree(frame, node_capacity=10) for frame in self._polygons]
        entered = shapely.contains(lights, box_polygons(ego_box))
        self._ignored = np.append(tracks.touching(ego_box), entered)
        self._is_light = np.arange(len(self._ignored)) >= len(tracks.ids)
        self._headings_rad = np.append(tracks.boxes[:, 0, 2], np.zeros(len(lights)))
        self._speeds_mps = np.append(np.nan_to_num(tracks.speeds_mps), np.zeros(len(lights)))

    def within(self, corridor: shapely.Polygon, path: Floats) -> _Leaders:
        shapely.prepare(corridor)
        hits = [tree.query(corridor, "intersects") for tree in self._trees]
        frames, rows = np.repeat(np.arange(len(hits)), [len(h) for h in hits]), np.hstack(hits)
        frames, rows = frames[~self._ignored[rows]], rows[~self._ignored[rows]]
        polygons = self._polygons[frames, rows]
        return _Leaders(
            pack(polygons),
            np.searchsorted(frames, np.arange(len(hits) + 1)),
            project(path, shapely.get_coordinates(shapely.centroid(polygons)))[0],
            self._headings_rad[rows],
            self._speeds_mps[rows],
            self._is_light[rows],
        )


class Proposals:
    def __init__(
        self, path: Floats, state: Floats, targets_mps: Floats, obstacles: Obstacles
    ) -> None:
        self._path, self._targets_mps = path, targets_mps
        start_m = project(path, np.array([state[:2]]))[0][0]
        end_m = start_m + targets_mps.max() * ego.LONG_STEPS * ego.DT_S
        self._leaders = obstacles.within(_corridor(path, start_m, end_m), path)
        self._rows = np.zeros((len(targets_mps), ego.LONG_STEPS + 1, 5))
        self._rows[:, 0] = *pose_at(path, max(start_m, _MIN_ARC_M)), start_m, state[ego.VX]
        self._records = np.zeros((len(targets_mps), 3))
        self._drive(slice(None), 1, ego.STEPS)

    @property
    def poses(self) -> Floats:
        """`[speeds, 41, 3]`."""
        return self._rows[:, : ego.STEPS + 1, :ARC]

    def continued(self, proposal: int) -> Floats:
        """`[51, 3]`."""
        self._drive(slice(proposal, proposal + 1), ego.STEPS + 1, ego.LONG_STEPS)
        return self._rows[proposal, :, :ARC]

    def _drive(self, some: slice, first: int, last: int) -> None:
        rows, records, targets_mps = self._rows[some], self._records[some], self._targets_mps[some]
        _drive(self._path, self._leaders, rows, records, targets_mps, first, last)


def _corridor(path: Floats, start_m: float, end_m: float) -> shapely.Polygon:
    start_m, end_m = min(start_m, path[-1, ARC]), min(end_m, path[-1, ARC])
    points = path[(path[:, ARC] >= start_m) & (path[:, ARC] <= end_m), :2]
    if len(points) > 1:
        line = shapely.LineString(points)
    else:
        line = shapely.ops.substring(shapely.LineString(path[:, :2]), start_m, end_m)
    return line.buffer(ego.WIDTH_M / 2, cap_style="square")


@compiled
def _nearest_ahead(leaders: _Leaders, frame: int, row: Floats) -> tuple[int, float]:
    box = advance((row[0], row[1], row[2], ego.LENGTH_M, ego.WIDTH_M), ego.AXLE_TO_CENTRE_M)
    nearest, least_m = -1, math.inf
    for leader in range(leaders.starts[frame], leaders.starts[frame + 1]):
        if leaders.arcs_m[leader] > row[ARC]:
            distance_m = box_distance(box, leaders.shapes, leader, least_m)
            if distance_m < least_m:
                nearest, least_m = leader, distance_m
    return nearest, least_m


@compiled
def _drive(
    path: Floats,
    leaders: _Leaders,
    rows: Floats,
    records: Floats,
    targets_mps: Floats,
    first: int,
    last: int,
) -> None:
    """Fill steps `first` to `last`. `records` keep each leader's arc, speed and rear length."""
    for k in range(first, last + 1):
        # Officially one record serves all proposals, so what one leaves unset is the last one's.
        lead_mps = rear_m = 0.0
        for proposal in range(len(rows)):
            old, new, record = rows[proposal, k - 1], rows[proposal, k], records[proposal]
            if k % FORECAST_STRIDE == 0:
                leader, distance_m = _nearest_ahead(leaders, k // FORECAST_STRIDE, old)
                if leader < 0:
                    record[0], rear_m = path[-1, ARC], ego.LENGTH_M / 2
                else:
                    record[0] = old[ARC] + distance_m
                    if not leaders.is_light[leader]:
                        aligned = math.cos(leaders.headings_rad[leader] - old[2])
                        lead_mps = leaders.speeds_mps[leader] * aligned
                record[1], record[2] = lead_mps, rear_m
            acceleration_mps2 = idm_acceleration_mps2(
                _DRIVER,
                old[_SPEED],
                targets_mps[proposal],
                record[0] - old[ARC] - record[2],
                record[1],
            )
            new[ARC] = old[ARC] + ego.DT_S * old[_SPEED]
            new[_SPEED] = old[_SPEED] + ego.DT_S * acceleration_mps2
            new[0], new[1], new[2] = pose_at(path, max(new[ARC], _MIN_ARC_M))
