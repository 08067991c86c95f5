"""Spatial indexes and id tables of a map, built once and shared by all its scenes."""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import shapely

from geocog.metrics.navsim.geometry import Geometries
from geocog.scene.roadmap import Area, Block, Lane, RoadMap

Links = Mapping[str, Sequence[str]]


class Layer:
    """One table's polygons. Queries answer with ids, in the table's order."""

    def __init__(self, areas: Iterable[Area]) -> None:
        self.polygons = {area.id: shapely.Polygon(area.ring, area.holes) for area in areas}
        self._ids = list(self.polygons)
        self._tree = shapely.STRtree(list(self.polygons.values()))

    def _named(self, rows: Iterable[int]) -> list[str]:
        return [self._ids[row] for row in sorted(rows)]

    def touching(self, shape: shapely.Geometry) -> list[str]:
        return self._named(self._tree.query(shape, "intersects"))

    def containing(self, point: shapely.Point) -> list[str]:
        return self._named(self._tree.query(point, "within"))

    def nearest(self, point: shapely.Point) -> list[str]:
        """One id, or none from an empty table."""
        return self._named(self._tree.query_nearest(point))[:1]


def _links(connectors: Iterable[Block | Lane], known: Mapping[str, object]) -> tuple[Links, Links]:
    """Successors and predecessors. A map that is cut out of a larger one has loose ends."""
    successors, predecessors = defaultdict(list), defaultdict(list)
    for connector in connectors:
        if connector.joins:
            source, target = connector.joins
            for before, after in (source, connector.area.id), (connector.area.id, target):
                if before in known and after in known:
                    successors[before].append(after)
                    predecessors[after].append(before)
    return dict(successors), dict(predecessors)


class MapIndex:
    """It must not refer to the `RoadMap` itself, which would then never leave the cache."""

    def __init__(self, road: RoadMap) -> None:
        self.roadblocks = Layer(block.area for block in road.roadblocks)
        self.roadblock_connectors = Layer(block.area for block in road.roadblock_connectors)
        self.lanes = Layer(lane.area for lane in road.lanes)
        self.lane_connectors = Layer(lane.area for lane in road.lane_connectors)
        self.intersections = Layer(road.intersections)
        self.carparks = Layer(road.carparks)

        self.lane = {lane.area.id: lane for lane in (*road.lanes, *road.lane_connectors)}
        self.lane_polygon = self.lanes.polygons | self.lane_connectors.polygons
        blocks = (*road.roadblocks, *road.roadblock_connectors)
        self.block_lanes: dict[str, list[str]] = {block.area.id: [] for block in blocks}
        for name, lane in self.lane.items():
            if lane.block in self.block_lanes:
                self.block_lanes[lane.block].append(name)
        self.next_blocks, self.previous_blocks = _links(road.roadblock_connectors, self.block_lanes)
        self.next_lanes, _ = _links(road.lane_connectors, self.lane)

    def lanes_of(self, blocks: Iterable[str]) -> list[str]:
        return [lane for block in blocks for lane in self.block_lanes[block]]

    def lane_polygons(self, lanes: Iterable[str]) -> Geometries:
        return np.array([self.lane_polygon[lane] for lane in lanes], object)


_INDEXES: weakref.WeakKeyDictionary[RoadMap, MapIndex] = weakref.WeakKeyDictionary()


def index_of(road: RoadMap) -> MapIndex:
    if road not in _INDEXES:
        _INDEXES[road] = MapIndex(road)
    return _INDEXES[road]
