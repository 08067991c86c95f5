"""The map around the ego, and where on it each simulated state lies."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from geocog.compiled import compiled
from geocog.metrics.navsim.ego import LENGTH_M, WIDTH_M
from geocog.metrics.navsim.geometry import (
    Bools,
    Ints,
    Shapes,
    box_corners,
    contains,
    near_bounds,
    pack,
    square,
)
from geocog.metrics.navsim.mapindex import MapIndex
from geocog.scene.poses import Floats

_RADIUS_M = 100.0
_ROAD, _INTERSECTION, _LANE, _ROUTE_LANE = range(4)
_REACH_M = float(np.hypot(LENGTH_M, WIDTH_M)) / 2 + 1e-6
_ALL_CORNERS = 0b1111


class Places(NamedTuple):
    """Each is `[batch, steps]`."""

    off_road: Bools
    multi_lane: Bools
    off_route: Bools
    centre_in_intersection: Bools
    axle_in_intersection: Bools


class Surroundings:
    def __init__(self, index: MapIndex, ego_box: Floats, route_lanes: Container[str]) -> None:
        window = square(ego_box, _RADIUS_M)
        layers = index.roadblocks, index.intersections, index.carparks
        areas = [
            (name, layer.polygons[name], _INTERSECTION if layer is index.intersections else _ROAD)
            for layer in layers
            for name in layer.touching(window)
        ]
        blocks = index.roadblocks.touching(window) + index.roadblock_connectors.touching(window)
        areas += [
            (name, index.lane_polygon[name], _ROUTE_LANE if name in route_lanes else _LANE)
            for name in index.lanes_of(blocks)
        ]
        self.ids = [name for name, _, _ in areas]
        self._shapes = pack(np.array([polygon for _, polygon, _ in areas], object))
        self._roles = np.array([role for _, _, role in areas], int)

    def locate(self, states: Floats, boxes: Floats) -> Places:
        return Places(*_locate(self._shapes, self._roles, states, boxes, box_corners(boxes)))


@compiled
def _locate(shapes: Shapes, roles: Ints, states: Floats, boxes: Floats, corners: Floats) -> Bools:
    places = np.empty((5, states.shape[0], states.shape[1]), np.bool_)
    bounds = shapes.bounds
    for plan in range(states.shape[0]):
        for k in range(states.shape[1]):
            x, y = boxes[plan, k, 0], boxes[plan, k, 1]
            on_road = lanes = 0
            in_one_lane = on_route = centre_inside = axle_inside = False
            for shape in range(len(roles)):
                if not near_bounds(bounds, shape, x, y, _REACH_M):
                    continue
                held = 0
                for i in range(4):
                    if contains(shapes, shape, corners[plan, k, i, 0], corners[plan, k, i, 1]):
                        held |= 1 << i
                if roles[shape] < _LANE:
                    on_road |= held
                elif held:
                    lanes += 1
                    in_one_lane |= held == _ALL_CORNERS
                if roles[shape] == _ROUTE_LANE:
                    on_route = on_route or contains(shapes, shape, x, y)
                elif roles[shape] == _INTERSECTION:
                    centre_inside |= contains(shapes, shape, x, y)
                    axle_inside |= contains(shapes, shape, states[plan, k, 0], states[plan, k, 1])
            places[0, plan, k] = on_road != _ALL_CORNERS
            places[1, plan, k] = lanes > 1 and not in_one_lane
            places[2, plan, k] = not on_route
            places[3, plan, k] = centre_inside
            places[4, plan, k] = axle_inside
    return places
