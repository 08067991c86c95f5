"""The chain of lanes that leads from the ego along the route, without a lane change."""

from collections.abc import Sequence

import numpy as np
import shapely

from geocog.metrics.navsim.ego import ego_boxes
from geocog.metrics.navsim.geometry import box_polygons
from geocog.metrics.navsim.mapindex import MapIndex
from geocog.metrics.navsim.paths import path_through, vertex_poses
from geocog.metrics.navsim.route import lane_error
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats
from geocog.scene.roadmap import Lane

_WINDOW_BLOCKS = 30


def centerline_lanes(index: MapIndex, route: list[str], pose: Floats) -> list[Lane]:
    if not (lanes := index.lanes_of(route)):
        raise DriveError("the map has no lane in any block of the route")
    start = _start_lane(index, lanes, pose)
    target = route[route.index(index.lane[start].block) :][:_WINDOW_BLOCKS][-1]
    return [index.lane[lane] for lane in _cheapest_chain(index, start, target, set(lanes))]


def centerline_path(lanes: Sequence[Lane]) -> Floats:
    return path_through(np.vstack([vertex_poses(lane.baseline) for lane in lanes]))


def _start_lane(index: MapIndex, lanes: list[str], pose: Floats) -> str:
    polygons, box = index.lane_polygons(lanes), ego_boxes(pose)
    if under := [lanes[i] for i in np.flatnonzero(shapely.intersects_xy(polygons, *pose[:2]))]:
        return min(under, key=lambda lane: lane_error(index.lane[lane], pose)[1])
    if (around_centre := shapely.contains_xy(polygons, *box[:2])).any():
        return lanes[around_centre.argmax()]
    return lanes[shapely.distance(polygons, box_polygons(box)).argmin()]


def _cheapest_chain(index: MapIndex, start: str, target_block: str, allowed: set[str]) -> list[str]:
    """Dijkstra's search. The cost lies in the lane entered, so a first visit is the cheapest."""
    chains, costs_m = {start: [start]}, {start: 1.0}
    queue, done = [start], []
    while queue:
        queue.remove(lane := min(queue, key=costs_m.__getitem__))
        if index.lane[lane].block == target_block:
            return chains[lane]
        done.append(lane)
        for following in index.next_lanes.get(lane, ()):
            if following in allowed and following not in chains:
                chains[following] = [*chains[lane], following]
                length_m = shapely.LineString(index.lane[following].baseline).length
                costs_m[following] = costs_m[lane] + length_m
                queue.append(following)
    return chains[min(done, key=lambda lane: (-len(chains[lane]), costs_m[lane]))]
