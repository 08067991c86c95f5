"""PlanningGrounding by geometry: the parts of a view that matter to the plan."""

import numpy as np
from numpy.typing import NDArray

from geocog.scene.corridor import HALF_WIDTH_M, Beside, intended_path
from geocog.scene.ego import Direction
from geocog.scene.ground import CELL_M, INTERSECTION, OFF_ROAD, ground_at
from geocog.scene.lanes import SIDES
from geocog.scene.path import Path
from geocog.scene.plan import Agents, Region
from geocog.scene.poses import Floats
from geocog.scene.rig import Calibration
from geocog.scene.roadmap import RoadMap
from geocog.scene.views import VirtualCamera

CATEGORIES = CRITICAL, BOUNDARY, CONFLICT, OCCLUDED, DENSE = (
    "critical-object",
    "road-boundary",
    "conflict-area",
    "occluded-unknown-area",
    "dense-object-area",
)

_NEAR_PLANE_M = 0.5
_CROWD_SIZE, _CROWD_GAP_M = 3, 3.0
_BEYOND_PLAN_M, _REACH_M = 12.0, (20.0, 60.0)
# The room within which an object is critical: any, one that may step out, one on the turn's side.
_ROOM_M, _SMALL_ROOM_M, _TURN_ROOM_M = 0.6, 2.0, 3.0
_ROADSIDE_M = 5.0
_CROSSING_MPS, _CROSSING_S = 0.7, 3.0
_OCCLUDER_M = (3.0, 2.0)  # The least length and height.
_LEAST_VISIBLE = 0.3
# Fractions of the view. Less than the first is not labelled; less than the second is grown to it.
_SLIVER, _LEAST_SIZE = 0.03, np.array([0.05, 0.12])
_GRID = (np.mgrid[:5, :5].reshape(2, -1).T + 0.5) / 5
_ACROSS_M = np.array([[1], [-1]]) * np.arange(0, 12, CELL_M)
_STATIONS = np.linspace(0, 1, 48)

Mask = NDArray[np.bool_]


def _region(category: str, low: Floats, high: Floats) -> list[Region]:
    """What is in view of a box, if that is more than a sliver at the edge."""
    if high.min() < _SLIVER or low.max() > 1 - _SLIVER:
        return []
    low, high = np.maximum(low, 0), np.minimum(high, 1)
    half = np.maximum(high - low, _LEAST_SIZE) / 2
    centre = np.minimum(np.maximum((low + high) / 2, half), 1 - half)
    return [Region(category, tuple(np.append(centre - half, centre + half).round(4).tolist()))]


def _visible(low: Floats, high: Floats, depth_m: Floats) -> Mask:
    """Which boxes are in view, and not mostly behind nearer ones."""
    visible = (high.min(axis=1) >= _SLIVER) & (low.max(axis=1) <= 1 - _SLIVER)
    low, high, depth_m = np.maximum(low[visible], 0), np.minimum(high[visible], 1), depth_m[visible]
    x, y = (low[:, None] + _GRID * (high - low)[:, None]).transpose(2, 0, 1)[..., None]
    covered = (x > low[:, 0]) & (x < high[:, 0]) & (y > low[:, 1]) & (y < high[:, 1])
    hidden = (covered & (depth_m < depth_m[:, None, None])).any(axis=2).mean(axis=1)
    visible[visible] = 1 - hidden >= _LEAST_VISIBLE
    return visible


class _Frame:
    """One view of the way ahead. Each kind of region comes most important first."""

    def __init__(
        self, path: Path, reach_m: float, side: int, camera: VirtualCamera, calibration: Calibration
    ) -> None:
        self._path, self._reach_m, self._side = path, reach_m, side
        self._camera, self._calibration = camera, calibration

    def _standing(self, xy: Floats, height_m: float) -> tuple[Floats, Mask]:
        """The feet and tops `[2, n, 2]` of posts, and which posts are ahead of the camera."""
        points = np.zeros((2, len(xy), 3))
        points[..., :2], points[1, :, 2] = xy, height_m
        places, depth_m = self._camera.project(self._calibration, points)
        return places, depth_m[0] > _NEAR_PLANE_M

    def _patch(
        self, category: str, stations_m: Floats, left_m: tuple[float, float], height_m: float
    ) -> list[Region]:
        rim = self._path.at(np.tile(stations_m, 2), np.repeat(left_m, len(stations_m)))
        places, ahead = self._standing(rim[:, :2], height_m)
        places = places[:, ahead].reshape(-1, 2)
        return _region(category, places.min(axis=0), places.max(axis=0)) if ahead.any() else []

    def _conflict(self, stations_m: Floats, half_width_m: float) -> list[Region]:
        left_m = half_width_m * (self._side / 2 - 1), half_width_m * (self._side / 2 + 1)
        return self._patch(CONFLICT, stations_m, left_m, 1.0)

    def of_map(self, road: RoadMap, world_from_base: Floats) -> dict[str, list[Region]]:
        # Closer together nearby, where a metre is many pixels.
        stations_m = 2 * (self._reach_m / 2) ** _STATIONS
        x, y, heading = self._path.at(stations_m).T
        rays = (x + 1j * y)[:, None, None] + 1j * np.exp(1j * heading)[:, None, None] * _ACROSS_M
        ground = ground_at(road, world_from_base, rays)
        below, off = ground[:, 0, 0], ground == OFF_ROAD
        on_road = np.logical_and.accumulate(below != OFF_ROAD)
        edges = []
        for side, steps in enumerate(off.argmax(axis=2).T):
            met = on_road & (steps > 0)
            kerb = rays[met, side, steps[met]]
            places, ahead = self._standing(np.column_stack([kerb.real, kerb.imag]), 0.3)
            places = places[:, ahead & ((places[0] >= 0) & (places[0] <= 1)).all(axis=1)]
            if places.shape[1] >= 4:
                box = places.min(axis=(0, 1)), places.max(axis=(0, 1))
                # The side of the turn, or else the nearer one: the right, if there is little in it.
                rank = self._side * (2 * side - 1), steps[met].mean() * CELL_M - side
                edges.append((rank, _region(BOUNDARY, *box)))
        inside = below == INTERSECTION
        first = inside & (np.cumsum(np.diff(inside, prepend=False)) == 1)
        return {
            BOUNDARY: [r for _, found in sorted(edges, key=lambda edge: edge[0]) for r in found],
            CONFLICT: self._conflict(stations_m[first], 4.0) if first.any() else [],
        }

    def of_agents(self, agents: Agents) -> dict[str, list[Region]]:
        corners, depth_m = self._camera.project(self._calibration, agents.corners())
        low, high = corners.min(axis=1), corners.max(axis=1)
        ahead = depth_m.max(axis=1) > _NEAR_PLANE_M
        visible = ahead.copy()
        visible[ahead] = _visible(low[ahead], high[ahead], depth_m[ahead].mean(axis=1))
        at = Beside.of(agents, self._path)
        near_m, side = at.station_m - at.half_length_m, np.sign(at.left_m)
        relevant = visible & (at.station_m > 0) & (near_m < self._reach_m)
        order = np.argsort(near_m, kind="stable")

        closing_mps = -side * at.leftward_mps
        entry_s = np.maximum(at.gap_m, 0) / np.maximum(closing_mps, _CROSSING_MPS)
        entry_m = at.station_m + at.along_mps * entry_s
        crossing = visible & (closing_mps > _CROSSING_MPS) & (entry_s < _CROSSING_S)
        crossing &= (entry_m > 0) & (entry_m < self._reach_m)
        room_m = np.where(agents.boxes[:, 3:5].min(axis=1) < 1.2, _SMALL_ROOM_M, _ROOM_M)
        room_m[side == self._side] = _TURN_ROOM_M
        in_the_way = crossing | (relevant & (at.gap_m < _ROOM_M))
        roadside = relevant & (at.gap_m < _ROADSIDE_M)
        crowd = _crowd(agents.boxes, roadside, order)
        close = relevant & (at.gap_m < room_m) & ~in_the_way & ~crowd
        critical = [*order[in_the_way[order]], *order[close[order]]]
        found = {CRITICAL: [r for i in critical for r in _region(CRITICAL, low[i], high[i])]}
        if crowd.any():
            found[DENSE] = _region(DENSE, low[crowd].min(axis=0), high[crowd].max(axis=0))

        cuts_across = crossing & (closing_mps > np.abs(at.along_mps))
        for index in order[cuts_across[order]][:1]:
            found[CONFLICT] = self._conflict(entry_m[index] + np.array([-2.0, 2.0]), 2.5)
        occluder = roadside & (at.gap_m > 0) & (np.hypot(at.along_mps, at.leftward_mps) < 1)
        occluder &= (agents.boxes[:, [3, 5]] >= _OCCLUDER_M).all(axis=1)
        for index in order[occluder[order]][:1]:
            behind_m = at.station_m[index] + at.half_length_m[index] + np.array([0.0, 4.0])
            outer_m = at.left_m[index] + side[index] * at.half_width_m[index]
            found[OCCLUDED] = self._patch(
                OCCLUDED, behind_m, (side[index] * HALF_WIDTH_M, outer_m), 2.0
            )
        return found


def _crowd(boxes: Floats, eligible: Mask, order: NDArray[np.intp]) -> Mask:
    """The first object in `order` that has enough neighbours, and all that are linked to it."""
    places, radii_m = boxes[:, 0] + 1j * boxes[:, 1], boxes[:, 3:5].max(axis=1) / 2
    gaps_m = np.abs(places - places[:, None]) - radii_m - radii_m[:, None]
    linked = (gaps_m < _CROWD_GAP_M) & eligible & eligible[:, None]
    members = np.zeros(len(places), bool)
    members[order[linked.sum(axis=1)[order] >= _CROWD_SIZE][:1]] = True
    while (grown := linked[members].any(axis=0)).sum() > members.sum():
        members = grown
    return members


def planning_regions(
    agents: Agents,
    poses: Floats,
    command: Direction,
    camera: VirtualCamera,
    calibration: Calibration,
    count: int,
    road: RoadMap | None = None,
    world_from_base: Floats | None = None,
) -> list[Region]:
    """The `count` most important regions, in the order of `CATEGORIES` and then left to right.

    `poses` `[n, 3]` are the known part of the ego's future, in its own frame. The map is used if
    the planar pose `world_from_base` comes with it.
    """
    path, planned_m = intended_path(poses, command, road, world_from_base)
    reach_m = min(max(planned_m + _BEYOND_PLAN_M, _REACH_M[0]), _REACH_M[1])
    frame = _Frame(path, reach_m, SIDES.get(command, 0), camera, calibration)
    found = frame.of_agents(agents) if agents.ids else {}
    if road is not None and world_from_base is not None:
        found |= {kind: some for kind, some in frame.of_map(road, world_from_base).items() if some}
    critical, boundary, conflict, occluded, dense = (found.get(kind, []) for kind in CATEGORIES)
    ranked = [*critical[:1], *boundary[:1], *conflict, *occluded, *dense, *critical[1:]]
    kept = [*ranked, *boundary[1:]][:count]
    return sorted(kept, key=lambda r: (CATEGORIES.index(r.category), r.box[0] + r.box[2]))
