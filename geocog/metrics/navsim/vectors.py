"""Reads golden vectors: synthetic scenes, plans, and what the official code made of them."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geocog.scene.errors import DriveError
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, relative
from geocog.scene.roadmap import Area, Block, Lane, RoadMap
from geocog.scene.traffic import TrafficScene

Record = Mapping[str, Any]

_FORMAT = "navsim-golden-1"
_PRESENT, _HUMAN_POSES = 3, 8


@dataclass(frozen=True, eq=False)
class Case:
    """`scene` is built from raw inputs only; `record` is the file's entry, outputs included.

    `previous` is the ego one frame earlier, from which `previous_plans` start.
    """

    scene: TrafficScene
    plans: Floats
    previous: TrafficScene
    previous_plans: Floats
    record: Record


@dataclass(frozen=True, eq=False)
class Vectors:
    cases: list[Case]
    two_stage: list[Record]


def read_vectors(path: Path) -> Vectors:
    try:
        content = json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError) as error:
        raise DriveError(f"cannot read {path} as gzipped JSON: {error}") from error
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise DriveError(f"{path} is not in the format {_FORMAT}")
    roads = {name: _road(record) for name, record in content["maps"].items()}
    cases = [_case(record, roads[record["map"]]) for record in content["scenes"]]
    return Vectors(cases, content["two_stage"])


def _area(row: Record) -> Area:
    return Area(row["id"], np.array(row["polygon"], float))


def _lane(row: Record, block: str, joins: tuple[str, str] | None = None) -> Lane:
    return Lane(_area(row), block, np.array(row["baseline"], float), row["speed_limit"], joins)


def _road(record: Record) -> RoadMap:
    return RoadMap(
        roadblocks=[Block(_area(row)) for row in record["roadblocks"]],
        roadblock_connectors=[
            Block(_area(row), (row["from_roadblock"], row["to_roadblock"]))
            for row in record["roadblock_connectors"]
        ],
        lanes=[_lane(row, row["roadblock"]) for row in record["lanes"]],
        lane_connectors=[
            _lane(row, row["roadblock_connector"], (row["from_lane"], row["to_lane"]))
            for row in record["lane_connectors"]
        ],
        intersections=[_area(row) for row in record["intersections"]],
        carparks=[_area(row) for row in record["carparks"]],
    )


def _agents(tracks: list[Record], frame: int) -> Agents:
    seen = [(track, row) for track in tracks for row in track["samples"] if row[0] == frame]
    boxes = [[*row[1:3], 0, track["length"], track["width"], 0, row[3]] for track, row in seen]
    return Agents(
        ids=tuple(track["token"] for track, _ in seen),
        categories=tuple(track["type"] for track, _ in seen),
        boxes=np.array(boxes, float).reshape(-1, 7),
        velocities_mps=np.array([row[4:] for _, row in seen], float).reshape(-1, 2),
        scores=np.ones(len(seen)),
    )


def _case(record: Record, road: RoadMap) -> Case:
    frames, route, end = record["frames"], record["route_roadblock_ids"], _PRESENT + 1
    stamps_us = [frame["timestamp_us"] for frame in frames]
    poses = np.array([frame["pose"] for frame in frames], float)
    dynamics = np.array([frame["dynamic_state"] for frame in frames], float)
    lights = [frozenset(i for i, red in f["traffic_lights"] if red) for f in frames[_PRESENT:]]
    agents = [_agents(record["tracks"], frame) for frame in range(len(lights))]
    human = relative(poses[_PRESENT], poses[end : end + _HUMAN_POSES])
    history = stamps_us[:end], poses[:end], dynamics[:end]
    earlier = stamps_us[:_PRESENT], poses[:_PRESENT], dynamics[:_PRESENT]
    return Case(
        TrafficScene(road, route, *history, agents, lights, human),
        np.array([plan["poses"] for plan in record["plans"]], float),
        TrafficScene(road, route, *earlier, (), ()),
        np.array([plan["previous_poses"] for plan in record["plans"]], float),
        record,
    )
