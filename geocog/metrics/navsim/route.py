"""Repairs a logged route: starts it at the ego, closes its gaps and cuts it before a loop."""

import itertools
import math
from collections.abc import Container, Sequence

import numpy as np
import shapely

from geocog.metrics.navsim.geometry import square
from geocog.metrics.navsim.mapindex import Links, MapIndex
from geocog.metrics.navsim.paths import vertex_poses
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats, wrap
from geocog.scene.roadmap import Lane

_BACKWARD_BLOCKS, _FORWARD_BLOCKS = 15, 30
_FIT_M, _FIT_RAD = 3.0, math.pi / 4
_LOOP_OVERLAP_M2 = 1.0


def logged_route(index: MapIndex, route: Sequence[str]) -> list[str]:
    if not len(route):
        raise DriveError("the scene has an empty route")
    if unknown := [block for block in route if block not in index.block_lanes]:
        raise DriveError(
            f"the route names blocks that the map lacks ({', '.join(map(str, unknown[:5]))}); "
            "check that the map is the scene's"
        )
    return list(dict.fromkeys(route))


def corrected_route(index: MapIndex, route: list[str], pose: Floats) -> list[str]:
    route = _from_ego(index, route, pose)
    whole = route[:1]
    for block, following in itertools.pairwise(route):
        if following not in index.next_blocks.get(block, ()):
            whole += search(index.next_blocks, block, [following], _FORWARD_BLOCKS)[1:-1]
        whole.append(following)
    return list(dict.fromkeys(_before_loop(index, whole)))


def lane_error(lane: Lane, pose: Floats) -> tuple[float, float]:
    """The distance and the heading error of the baseline's nearest vertex."""
    vertices = vertex_poses(lane.baseline)
    distances_m = np.linalg.norm(vertices[:, :2] - pose[:2], axis=1)
    nearest = distances_m.argmin()
    return distances_m[nearest], abs(float(wrap(vertices[nearest, 2] - pose[2])))


def search(links: Links, start: str, goals: Container[str], max_blocks: int) -> list[str]:
    """The blocks from `start` to the first goal that is reached breadth first, or none.

    The official queue keeps duplicates and so grows exponentially. Only two orders within a level
    decide its answer: that of first visits picks the goal, and that of last visits the parents.
    """
    by_first_visit = [start]
    levels = [{start: start}]
    for _ in range(max_blocks):
        if path := [block for block in by_first_visit if block in goals][:1]:
            for parents in reversed(levels[1:]):
                path.append(parents[path[-1]])
            return path[::-1]
        children = (child for block in by_first_visit for child in links.get(block, ()))
        by_first_visit = list(dict.fromkeys(children))
        by_last_visit: dict[str, str] = {}
        for block in levels[-1]:
            for child in links.get(block, ()):
                by_last_visit.pop(child, None)
                by_last_visit[child] = block
        levels.append(by_last_visit)
    return []


def _start_blocks(index: MapIndex, route: list[str], pose: Floats) -> tuple[str, set[str]]:
    """The block that the ego most likely drives on, and all that it may."""
    layers = index.roadblocks, index.roadblock_connectors
    blocks = [block for layer in layers for block in layer.touching(square(pose, 1.0))]
    blocks = blocks or [b for layer in layers for b in layer.nearest(shapely.Point(pose[:2]))]
    lanes = [
        (block, *lane_error(index.lane[lane], pose))
        for block in blocks
        for lane in index.block_lanes[block]
    ]
    fitting = [lane for lane in lanes if lane[1] < _FIT_M and lane[2] < _FIT_RAD]
    if chosen := [lane for lane in fitting if lane[0] in route] or fitting:
        blocks = [lane[0] for lane in chosen]
    nearest = min(chosen or lanes, key=lambda lane: lane[1], default=(blocks[0], 0.0, 0.0))
    return nearest[0], set(blocks)


def _from_ego(index: MapIndex, route: list[str], pose: Floats) -> list[str]:
    start, candidates = _start_blocks(index, route, pose)
    if start in route:
        return route
    if path := search(index.previous_blocks, route[0], candidates, _BACKWARD_BLOCKS):
        return path[:0:-1] + route
    if path := search(index.next_blocks, start, route[:3], _FORWARD_BLOCKS):
        return path + route[route.index(path[-1]) + 1 :]
    return route


def _before_loop(index: MapIndex, route: list[str]) -> list[str]:
    polygons = index.roadblock_connectors.polygons
    places = [place for place, block in enumerate(route) if block in polygons]
    connectors = shapely.make_valid(np.array([polygons[route[place]] for place in places], object))
    later, earlier = shapely.STRtree(connectors).query(connectors)
    later, earlier = later[later > earlier], earlier[later > earlier]
    overlaps_m2 = shapely.area(shapely.intersection(connectors[later], connectors[earlier]))
    loops = later[overlaps_m2 > _LOOP_OVERLAP_M2]
    return route[: places[loops.min()]] if len(loops) else route
