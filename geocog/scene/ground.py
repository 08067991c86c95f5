"""The map around the vehicle as a raster, to look many points up at once."""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from geocog.scene.poses import Floats, Pixels, rotate
from geocog.scene.roadmap import Area, RoadMap

OFF_ROAD, ROAD, INTERSECTION = 0, 1, 2
CELL_M = 0.15
_SUBCELL_BITS = 4


@functools.lru_cache(64)
def _areas(road: RoadMap) -> tuple[list[tuple[Area, int]], Floats]:
    """Each area with its kind, intersections last, and their bounds `[n, 2, 2]`."""
    paved = [block.area for block in (*road.roadblocks, *road.roadblock_connectors)]
    paved = paved or [lane.area for lane in (*road.lanes, *road.lane_connectors)]
    areas = [(area, ROAD) for area in (*paved, *road.carparks)]
    areas += [(area, INTERSECTION) for area in road.intersections]
    bounds = [(area.ring.min(axis=0), area.ring.max(axis=0)) for area, _ in areas]
    return areas, np.reshape(bounds, (-1, 2, 2))


def ground_at(road: RoadMap, world_from_base: Floats, points_m: NDArray[np.complex128]) -> Pixels:
    """The kind of ground at points of the vehicle's frame, given as x + iy."""
    x, y = points_m.real, points_m.imag
    low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()])
    corners = np.array([low, high, (low[0], high[1]), (high[0], low[1])])
    window = world_from_base[:2] + rotate(corners, world_from_base[2])
    areas, bounds = _areas(road)
    near = ((bounds[:, 0] <= window.max(axis=0)) & (bounds[:, 1] >= window.min(axis=0))).all(axis=1)
    raster = np.zeros(((high - low)[::-1] / CELL_M).astype(int) + 2, np.uint8)
    to_cells = rotate(np.eye(2), -world_from_base[2]) * 2**_SUBCELL_BITS / CELL_M
    for index in np.flatnonzero(near):
        area, kind = areas[index]
        rings = [((r - window[0]) @ to_cells).astype(np.int32) for r in (area.ring, *area.holes)]
        cv2.fillPoly(raster, rings, (kind,), shift=_SUBCELL_BITS)
    rows, columns = (y - low[1]) / CELL_M + 0.5, (x - low[0]) / CELL_M + 0.5
    return raster[rows.astype(int), columns.astype(int)]
