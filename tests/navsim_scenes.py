"""Small maps and scenes whose scores can be worked out on paper. Roads run along +x."""

import numpy as np

from geocog.scene.plan import Agents
from geocog.scene.roadmap import Area, Block, Lane, RoadMap
from geocog.scene.traffic import TrafficScene

STAMP_US = 1_620_000_000_000_000


def rectangle(x1, x2, y1=-2.0, y2=2.0):
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)


def road(blocks=1, length_m=200.0, holes=(), limit_mps=10.0):
    """Roadblocks b0, b1, ... from x = -20, joined by 10 m connectors c0, ...; one lane in each."""
    tables = {"roadblocks": [], "roadblock_connectors": [], "lanes": [], "lane_connectors": []}
    intersections = []

    def lane(block, x1, x2, joins=None):
        baseline = np.linspace([x1, 0], [x2, 0], 11)
        return Lane(Area(f"l{block}", rectangle(x1, x2)), block, baseline, limit_mps, joins)

    for i in range(blocks):
        end = (start := -20 + i * (length_m + 10)) + length_m
        tables["roadblocks"].append(Block(Area(f"b{i}", rectangle(start, end), holes)))
        tables["lanes"].append(lane(f"b{i}", start, end))
        if i < blocks - 1:
            area = Area(f"c{i}", rectangle(end, end + 10))
            tables["roadblock_connectors"].append(Block(area, (f"b{i}", f"b{i + 1}")))
            tables["lane_connectors"].append(lane(area.id, end, end + 10, (f"lb{i}", f"lb{i + 1}")))
            intersections.append(Area(f"i{i}", rectangle(end - 0.1, end + 10.1)))
    return RoadMap(**tables, intersections=intersections)


def agents(objects, time_s=0.0):
    """`objects` are (category, x, y, speed along x); each is 2 m square."""
    boxes = [[x + speed * time_s, y, 0, 2, 2, 1, 0] for _, x, y, speed in objects]
    return Agents(
        tuple(f"t{i}" for i in range(len(objects))),
        tuple(category for category, *_ in objects),
        np.array(boxes, float).reshape(-1, 7),
        np.array([[speed, 0] for *_, speed in objects], float).reshape(-1, 2),
        np.ones(len(objects)),
    )


def scene(road_map=None, route=("b0",), objects=(), speed_mps=8.0, y=0.0, **changes):
    fields = {
        "stamps_us": [STAMP_US + 500_000 * i for i in range(4)],
        "poses": np.array([[speed_mps * (i - 3) / 2, y, 0] for i in range(4)]),
        "dynamics": np.tile([speed_mps, 0, 0, 0], (4, 1)),
        "agents": [agents(objects, frame / 2) for frame in range(11)],
        "red_lights": [frozenset()] * 11,
    }
    return TrafficScene(road_map or road(), route, **fields | changes)


def cruise(speed_mps=8.0, step_s=0.5):
    """A batch of one plan, straight ahead for four seconds."""
    times_s = np.arange(1, round(4 / step_s) + 1) * step_s
    return (times_s[:, None] * [speed_mps, 0, 0])[None]
