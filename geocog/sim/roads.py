"""Road layouts, as highway-env networks. Traffic keeps to the right, and lane 0 is the leftmost."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from highway_env.road.lane import AbstractLane, CircularLane, StraightLane
from highway_env.road.road import RoadNetwork

from geocog.scene.ego import Direction
from geocog.scene.path import Path
from geocog.scene.poses import Floats, coast, compose
from geocog.scene.roadmap import Area, Block, Lane, RoadMap

LANE_M = 3.8
SHOULDER_M = 0.5
PARKING_M = 2.6
_JOINT_M = 2.0
_ARM_M = 150.0
_ABOUT = np.array([0, 0, np.pi])

Setting = Literal["town", "country", "motorway"]


@dataclass(frozen=True)
class Style:
    """What a road looks like tells its speed limit."""

    setting: Setting
    limit_mps: float
    lanes: int
    two_way: bool
    least_radius_m: float


STREET = Style("town", 10.0, 1, True, 40.0)
AVENUE = Style("town", 13.0, 2, False, 90.0)
COUNTRY = Style("country", 17.0, 1, True, 60.0)
DUAL = Style("country", 22.0, 2, False, 280.0)
MOTORWAY = Style("motorway", 30.0, 3, False, 500.0)


@dataclass(frozen=True, eq=False)
class Edge:
    """Parallel lanes from node to node: a roadblock, or a `connector` between two.

    `lines` are the centre lines. A connector that is one choice of several has a `turn`.
    """

    name: str
    lines: list[Path]
    width_m: float
    connector: bool
    turn: Direction | None


def _arc(start: Floats, length_m: float, bend: float) -> Floats:
    return compose(start, coast(np.array([1.0, 0.0]), bend, length_m))


def _lane(start: Floats, length_m: float, bend: float, left_m: float) -> AbstractLane:
    """Beside the arc that leaves the pose `start`."""
    beside = np.array([0, left_m, 0])
    if not bend:
        return StraightLane(*(compose(p, beside)[:2] for p in (start, _arc(start, length_m, 0))))
    centre = compose(start, np.array([0, 1 / bend, 0]))[:2]
    phase = start[2] - math.copysign(math.pi / 2, bend)
    # Its y axis points down, so that its clockwise is a turn to the left here.
    return CircularLane(centre, abs(1 / bend - left_m), phase, phase + bend * length_m, bend > 0)


def strip(path: Path, right_m: float, left_m: float) -> Floats:
    """The outline of a band along a path, between two offsets to the left."""
    sides = path.at(path.stations_m, right_m), path.at(path.stations_m[::-1], left_m)
    return np.vstack(sides)[:, :2]


class Layout:
    """`corners` are paved areas where lanes meet, and `parking` lies beside them."""

    def __init__(self, style: Style) -> None:
        self.style, self.network = style, RoadNetwork()
        self.edges: dict[tuple[str, str], Edge] = {}
        self.parking: list[Floats] = []

    def add(
        self,
        nodes: tuple[str, str],
        start: Floats,
        length_m: float,
        bend: float = 0.0,
        lanes: int = 1,
        connector: bool = False,
        turn: Direction | None = None,
        width_m: float = LANE_M,
    ) -> Floats:
        """Lanes to the right of an arc from the pose `start`. Returns the arc's end."""
        lines = []
        for index in range(lanes):
            lane = _lane(start, length_m, bend, -(index + 0.5) * LANE_M)
            self.network.add_lane(*nodes, lane)
            # Close enough together that chords stay within 2 cm of the arc.
            count = 2 + int(length_m / min(5.0, 0.3 / math.sqrt(abs(bend) + 1e-9)))
            stations = np.linspace(0, lane.length, count)
            lines.append(Path(np.array([lane.position(station, 0) for station in stations])))
        self.edges[nodes] = Edge("-".join(nodes), lines, width_m, connector or bool(turn), turn)
        return _arc(start, length_m, bend)

    def route(self, start: str, goal: str) -> list[Edge]:
        nodes = self.network.shortest_path(start, goal)
        return [self.edges[pair] for pair in itertools.pairwise(nodes)]

    def outline(self, edge: Edge) -> Floats:
        half_m = edge.width_m / 2 + SHOULDER_M
        return strip(edge.lines[0], -half_m - LANE_M * (len(edge.lines) - 1), half_m)

    def _joins(self, nodes: tuple[str, str], line: Path) -> Iterator[tuple[str, str]]:
        """The block and lane that lead into a connector's lane, and those that it leads to."""
        for side, end in enumerate((0, -1)):
            _, block, index = min(
                (math.dist(other.xy[-1 - end], line.xy[end]), edge.name, index)
                for pair, edge in self.edges.items()
                if pair[1 - side] == nodes[side]
                for index, other in enumerate(edge.lines)
            )
            yield block, f"{block}/{index}"

    def roadmap(self) -> RoadMap:
        blocks: tuple[list[Block], list[Block]] = [], []
        lanes: tuple[list[Lane], list[Lane]] = [], []
        for nodes, edge in self.edges.items():
            joined = None
            for index, line in enumerate(edge.lines):
                area = Area(
                    f"{edge.name}/{index}", strip(line, -edge.width_m / 2, edge.width_m / 2)
                )
                ends = None
                if edge.connector:
                    (a, from_lane), (b, to_lane) = self._joins(nodes, line)
                    joined, ends = (a, b), (from_lane, to_lane)
                centre = line.at(np.linspace(0, line.length_m, 2 + int(line.length_m)))[:, :2]
                lanes[edge.connector].append(
                    Lane(area, edge.name, centre, self.style.limit_mps, ends)
                )
            blocks[edge.connector].append(Block(Area(edge.name, self.outline(edge)), joined))
        # nuPlan's connectors are drivable only by the areas that they lie in.
        paved = [(e.turn, Area(f"{e.name}/area", self.outline(e))) for e in self.edges.values()]
        paved = [pair for pair, e in zip(paved, self.edges.values(), strict=True) if e.connector]
        bays = [Area(f"parking{index}", ring) for index, ring in enumerate(self.parking)]
        crossings = [area for turn, area in paved if turn]
        return RoadMap(*blocks, *lanes, crossings, [a for turn, a in paved if not turn] + bays)


def lane_path(route: Sequence[Edge], lane: int = 0) -> Path:
    """Along a route from one lane of its first edge, without a change of lane."""
    lines = [route[0].lines[lane]]
    for edge in route[1:]:
        lines.append(min(edge.lines, key=lambda line: math.dist(line.xy[0], lines[-1].xy[-1])))
    return Path(np.vstack([lines[0].xy[:1], *(line.xy[1:] for line in lines)]))


def open_road(
    style: Style, random: np.random.Generator, length_m: float, winding: float = 1.0
) -> Layout:
    """From node `start` to `end`, and if it is two-way from `end'` to `start'`."""
    layout, done_m = Layout(style), 0.0
    pose: Floats = np.zeros(3)
    pieces: list[tuple[float, float, bool]] = []
    heading = 0.0
    while done_m < length_m:
        bend = 0.0
        if len(pieces) % 4:
            # Back towards the x axis, so that the road never meets itself.
            side = -np.sign(heading) if abs(heading) > 0.3 else random.choice([-1, 1])
            bend = side * winding / (style.least_radius_m * random.uniform(1, 2.5))
        piece_m = random.uniform(3, 7) * style.limit_mps if bend or not pieces else 0
        piece_m = min(piece_m or random.uniform(1.5, 4) * style.limit_mps, 1.1 / (abs(bend) + 1e-9))
        pieces += [(piece_m, bend, False), (_JOINT_M, bend, True)]
        heading, done_m = heading + bend * piece_m, done_m + piece_m
    nodes = ["start", *map(str, range(len(pieces) - 2)), "end"]
    for (a, b), (piece_m, bend, joint) in zip(itertools.pairwise(nodes), pieces, strict=False):
        pose = layout.add((a, b), pose, piece_m, bend, style.lanes, joint)
        if style.two_way:
            layout.add((f"{b}'", f"{a}'"), pose + _ABOUT, piece_m, -bend, style.lanes, joint)
    if style is STREET:
        kerb_m = -LANE_M / 2 - SHOULDER_M
        layout.parking.append(strip(lane_path(layout.route("start", "end")), kerb_m - PARKING_M, 0))
    return layout


def _arms(layout: Layout, near_m: float) -> Iterator[tuple[int, Floats, Floats]]:
    """Four two-way roads, from `inK` to `enterK` and from `leaveK` to `outK`, counter-clockwise.

    Yields each one's number, and the poses at which it enters and leaves.
    """
    for arm in range(4):
        turned = np.array([0, 0, arm * np.pi / 2])
        far = compose(turned, np.array([-near_m - _ARM_M, 0, 0]))
        near = layout.add((f"in{arm}", f"enter{arm}"), far, _ARM_M)
        layout.add((f"leave{arm}", f"out{arm}"), near + _ABOUT, _ARM_M)
        yield arm, near, near + _ABOUT


def crossroads(random: np.random.Generator) -> Layout:
    layout, half_m = Layout(STREET), random.uniform(10.5, 13)
    turns: dict[Direction, tuple[float, float]] = {
        "right": (half_m * np.pi / 2, -1 / half_m),
        "straight": (2 * half_m, 0.0),
        "left": (half_m * np.pi / 2, 1 / half_m),
    }
    for arm, near, _ in _arms(layout, half_m):
        for step, (turn, arc) in enumerate(turns.items(), 1):
            nodes = f"enter{arm}", f"leave{(arm + step) % 4}"
            layout.add(nodes, near, *arc, turn=turn, width_m=LANE_M + 1.5)
    return layout


def roundabout(random: np.random.Generator) -> Layout:
    """Arm K is left at `forkK`, and joins the ring at `joinK`."""
    layout, island_m, flare_m = Layout(STREET), random.uniform(14, 19), 15.0
    # Flares are tangent to the arm and to the island.
    half = math.asin(flare_m / (island_m + flare_m))
    flare, wide = ((np.pi / 2 - half) * flare_m, -1 / flare_m), LANE_M + 1.2
    for arm, near, _ in _arms(layout, (island_m + flare_m) * math.cos(half)):
        enter, join, leave, fork = (f"{name}{arm}" for name in ("enter", "join", "leave", "fork"))
        joined = layout.add((enter, join), near, *flare, turn="straight", width_m=wide)
        ring = (np.pi / 2 - 2 * half) * island_m, 1 / island_m
        layout.add((join, f"fork{(arm + 1) % 4}"), joined, *ring, width_m=wide)
        forked = _arc(joined, -2 * half * island_m, 1 / island_m)
        layout.add((fork, join), forked, 2 * half * island_m, ring[1], turn="left", width_m=wide)
        layout.add((fork, leave), forked, *flare, turn="right", width_m=wide)
    return layout


def on_ramp(random: np.random.Generator) -> Layout:
    """A dual road from `start` to `end`. One from `ramp` is its third lane from `a` to `b`."""
    layout = Layout(DUAL)
    pose: Floats = np.zeros(3)
    bend = random.choice([-1, 1]) / random.uniform(350, 700)
    pieces = (230, 0, 2), (_JOINT_M, 0, 2), (random.uniform(140, 170), 0, 3), (_JOINT_M, 0, 2)
    nodes = itertools.pairwise(("start", "before", "a", "b", "after", "end"))
    for pair, (piece_m, curve, lanes) in zip(nodes, (*pieces, (400, bend, 2)), strict=True):
        if pair[0] == "before":
            gore = compose(pose, np.array([0, -2 * LANE_M, 0]))
            layout.add(("gore", "a"), gore, _JOINT_M, connector=True)
            curl = -1 / random.uniform(260, 400)
            layout.add(("ramp", "gore"), _arc(gore, -130, curl), 130, curl)
        pose = layout.add(pair, pose, piece_m, curve, lanes, piece_m == _JOINT_M)
    return layout
