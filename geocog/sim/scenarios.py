"""Seeded scenarios: a road, a route along it, and who else is there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from geocog.safety.trajectory import STEP_S
from geocog.scene.ego import Direction
from geocog.scene.path import Path
from geocog.sim import roads
from geocog.sim.roads import (
    AVENUE,
    COUNTRY,
    DUAL,
    LANE_M,
    MOTORWAY,
    STREET,
    Edge,
    Layout,
    lane_path,
)
from geocog.sim.seeds import FAMILIES, family_of
from geocog.sim.traffic import Actor, Braker, Crossing, Cutter, Driver, Traffic, Walker

_START_M = 30.0
_NOTICE_M = 40.0
_APART_M = 3.3

Random = np.random.Generator


@dataclass
class Scenario:
    """`path` is the ego's ideal line along `route`, from station `start_m` to `goal_m`.

    It gives way to traffic that is within `gap_m` of a crossing. Between the stations of `zip_m`
    it merges with the lane `zip_lane`, in the order of arrival.
    """

    layout: Layout
    route: list[Edge]
    path: Path
    traffic: Traffic
    start_m: float
    goal_m: float
    speed_mps: float = np.inf
    gap_m: float = 0.0
    zip_m: tuple[float, float] = (0.0, 0.0)
    zip_lane: tuple[str, str, int] | None = None
    turns: list[tuple[float, float, Direction]] = field(init=False)

    def __post_init__(self) -> None:
        ends = [(edge.lines[0].xy[[0, -1]], edge.turn) for edge in self.route if edge.turn]
        spans = [(self.path.project(xy)[0], turn) for xy, turn in ends]
        self.turns = [(span[0], span[1], turn) for span, turn in spans]

    def command(self, station_m: float) -> Direction:
        """As a navigator gives it: the next fork's way, from shortly before until it is taken."""
        for start_m, end_m, turn in self.turns:
            if start_m - _NOTICE_M < station_m < end_m - 0.25 * (end_m - start_m):
                return turn
        return "straight"

    def add(self, actor: Actor, **settings: object) -> None:
        for setting in settings.items():
            setattr(actor, *setting)
        self.traffic.vehicles.append(actor)

    def stream(
        self, lane: tuple[str, str, int], stations_m: Sequence[float], **settings: object
    ) -> None:
        random = self.traffic.np_random
        for station_m in stations_m:
            pace = random.uniform(0.75, 0.95)
            self.add(Driver(self.traffic, _kind(random), lane, station_m, pace), **settings)


def _kind(random: Random) -> str:
    return str(random.choice(["car", "truck"], p=[0.85, 0.15]))


def _spaced(random: Random, first_m: float, gap_m: float, count: int | np.integer) -> list[float]:
    return list(first_m + np.cumsum(gap_m * random.uniform(1, 2, count)))


def _changing_lane(before: Path, after: Path, start_m: float, length_m: float) -> Path:
    stations_m = np.arange(0, start_m + after.length_m, 1.0)
    xy = before.at(stations_m[stations_m < start_m + length_m])[:, :2]
    across_m = after.project(xy)[0]
    part = np.clip((stations_m[: len(xy)] - start_m) / length_m, 0, 1)[:, None]
    xy += (after.at(across_m)[:, :2] - xy) * part**3 * (10 - 15 * part + 6 * part**2)
    return Path(np.vstack([xy, after.xy[after.stations_m > across_m[-1] + 0.5]]))


def _along(
    random: Random, style: roads.Style, seconds: float, winding: float = 0.6
) -> tuple[Scenario, list[tuple[str, str, int]], int]:
    """An open road with oncoming traffic if it is two-way, its lanes, and which is the ego's."""
    goal_m = _START_M + seconds * style.limit_mps
    layout = roads.open_road(style, random, goal_m + 60 + 7 * style.limit_mps, winding)
    route, traffic = layout.route("start", "end"), Traffic(random, style.limit_mps, STEP_S)
    paths, own = [lane_path(route, i) for i in range(style.lanes)], random.integers(style.lanes)
    scenario = Scenario(layout, route, paths[own], traffic, _START_M, goal_m)
    lanes = traffic.add_ways("along", paths)
    if style.two_way:
        (against,) = traffic.add_ways("against", [lane_path(layout.route("end'", "start'"))])
        scenario.stream(against, _spaced(random, -30, 4 * style.limit_mps, random.integers(4)))
    return scenario, lanes, int(own)


def _style(random: Random, *styles: roads.Style) -> roads.Style:
    return styles[random.integers(len(styles))]


def _beside(scenario: Scenario, lanes: Sequence[tuple[str, str, int]], **settings: object) -> None:
    random, limit_mps = scenario.traffic.np_random, scenario.traffic.limit_mps
    for lane in lanes:
        scenario.stream(lane, _spaced(random, -10, 2 * limit_mps, random.integers(3)), **settings)


def _curves(random: Random) -> Scenario:
    style = _style(random, STREET, COUNTRY, COUNTRY, DUAL, MOTORWAY)
    scenario, lanes, own = _along(random, style, 16, 1.0)
    _beside(scenario, lanes[:own] + lanes[own + 1 :], enable_lane_change=True)
    scenario.stream(lanes[own], _spaced(random, 45, 2 * style.limit_mps, random.integers(2)))
    return scenario


def _braking_lead(random: Random) -> Scenario:
    style = _style(random, STREET, AVENUE, COUNTRY, DUAL, MOTORWAY)
    scenario, lanes, own = _along(random, style, 9 + style.limit_mps / 6)
    _beside(scenario, lanes[:own] + lanes[own + 1 :])
    ahead_m = _START_M + 10 + random.uniform(1.4, 2.2) * style.limit_mps
    scenario.add(
        Braker(scenario.traffic, _kind(random), lanes[own], ahead_m, random.uniform(0.8, 0.95)),
        cue_s=random.uniform(1.5, 4.5),
        braking_mps2=random.uniform(2.5, 4.5),
        wait_s=random.uniform(1, 3),
    )
    return scenario


def _cut_in(random: Random) -> Scenario:
    style = _style(random, AVENUE, DUAL, MOTORWAY)
    scenario, lanes, own = _along(random, style, 12)
    other = random.choice([index for index in (own - 1, own + 1) if 0 <= index < len(lanes)])
    cue_m = 10 + random.uniform(0.7, 1.1) * style.limit_mps
    ahead_m, pace = _START_M + cue_m + random.uniform(5, 20), random.uniform(0.6, 0.8)
    cutter = Cutter(scenario.traffic, _kind(random), lanes[other], ahead_m, pace)
    scenario.add(cutter, cue_m=cue_m, into=lanes[own])
    return scenario


def _blocked_lane(random: Random) -> Scenario:
    scenario, lanes, own = _along(random, AVENUE, 14)
    block_m, traffic = _START_M + random.uniform(65, 110), scenario.traffic
    category = str(random.choice(["car", "truck", "obstacle"]))
    scenario.add(block := Actor(traffic, category, scenario.path.at(block_m)))
    scenario.stream(lanes[1 - own], _spaced(random, _START_M, 25, random.integers(3)))
    free, start_m = traffic.network.get_lane(lanes[1 - own]).path, block_m - block.LENGTH / 2 - 42
    scenario.path = _changing_lane(scenario.path, free, start_m, 36)
    scenario.zip_m, scenario.zip_lane = (start_m - 15, start_m + 36), lanes[1 - own]
    return scenario


def _merge(random: Random) -> Scenario:
    layout, traffic = roads.on_ramp(random), Traffic(random, DUAL.limit_mps, STEP_S)
    main, route = layout.route("start", "end"), layout.route("ramp", "end")
    paths = [lane_path(main, index) for index in range(2)]
    start_m = route[0].lines[0].length_m + 5
    path = _changing_lane(lane_path(route[:3]), paths[1], start_m, 75)
    scenario = Scenario(layout, route, path, traffic, 20, start_m + 200, random.uniform(12, 20))
    lanes = traffic.add_ways("along", paths)
    scenario.zip_m, scenario.zip_lane = (50, start_m + 75), lanes[1]
    scenario.stream(lanes[1], _spaced(random, 30, 35, random.integers(2, 5)))
    scenario.stream(lanes[0], _spaced(random, 0, 50, random.integers(3)))
    return scenario


def _junction(
    random: Random, layout: Layout, out: int, stream: tuple[str, str], gap_m: float
) -> Scenario:
    """The ego comes from arm 0, and gives way to a stream of traffic between two nodes."""
    route, traffic = layout.route("in0", f"out{out}"), Traffic(random, STREET.limit_mps, STEP_S)
    path, theirs = lane_path(route), lane_path(layout.route(*stream))
    line_m, before_m = route[0].lines[0].length_m, random.uniform(35, 60)
    goal_m = path.length_m - route[-1].lines[0].length_m + 25
    scenario = Scenario(layout, route, path, traffic, line_m - before_m, goal_m, gap_m=gap_m)
    (lane,) = traffic.add_ways("stream", [theirs])
    stations_m = np.arange(0, theirs.length_m, 0.5)
    ours_m, left_m = path.project(theirs.at(stations_m)[:, :2])
    crossing, meet_m = None, theirs.length_m / 2
    if len(near := np.flatnonzero(np.abs(left_m) < _APART_M)):
        # Where the two go on together, each follows whoever is ahead.
        near = near[stations_m[near] < stations_m[near[0]] + 12]
        meet_m, wait_m = stations_m[near[0]], max(ours_m[near].min() - 8, line_m - 4.5)
        crossing = Crossing(meet_m - 1, stations_m[near[-1]], wait_m + 1, ours_m[near].max() + 2)
    # The first of them gets there about when the ego does.
    first_m = meet_m - before_m * random.uniform(0.8, 1.3)
    behind_m = [0.0, *_spaced(random, 0, 18, random.integers(3))]
    scenario.stream(lane, [first_m - gap for gap in behind_m], crossing=crossing)
    return scenario


def _turn(random: Random) -> Scenario:
    out = int(random.integers(1, 4))
    # Arm 1 lies to the right, 2 ahead and 3 to the left.
    source = int(random.choice({1: [3, 3, 2], 2: [1, 3], 3: [2, 2, 1, 3]}[out]))
    stream = f"in{source}", f"out{(source + 2) % 4}"
    return _junction(random, roads.crossroads(random), out, stream, 30 if source == 2 else 19)


def _roundabout(random: Random) -> Scenario:
    stream = f"in{random.integers(2, 4)}", "out1"
    return _junction(random, roads.roundabout(random), int(random.integers(1, 4)), stream, 15)


def _pedestrian(random: Random) -> Scenario:
    """Only one of the parked vehicles hides someone."""
    scenario, _, _ = _along(random, STREET, 12, 0.4)
    traffic, path = scenario.traffic, scenario.path
    bay_m = -LANE_M / 2 - roads.SHOULDER_M - roads.PARKING_M / 2
    stations_m = _spaced(random, _START_M + 5, 17, 4)
    screen = random.choice([i for i, at in enumerate(stations_m) if i == 1 or 75 < at < 125])
    for index, station_m in enumerate(stations_m):
        tall = ["truck", "bus"]
        category = str(random.choice(tall if index == screen else ["car", "car", *tall]))
        scenario.add(parked := Actor(traffic, category, path.at(station_m, bay_m)))
        if index == screen:
            pose = path.at(station_m + parked.LENGTH / 2 + 1, bay_m) + np.array([0, 0, np.pi / 2])
            pace_mps, screened_m = random.uniform(1.0, 1.5), parked.WIDTH / 2
            cue_m = random.uniform(23, 30) + STREET.limit_mps * screened_m / pace_mps
            walker = Walker(traffic, "pedestrian", pose)
            scenario.add(walker, cue_m=cue_m, screened_m=screened_m, pace_mps=pace_mps)
    return scenario


_BUILDERS: dict[str, Callable[[Random], Scenario]] = dict(
    zip(
        FAMILIES,
        (_curves, _braking_lead, _cut_in, _blocked_lane, _merge, _turn, _roundabout, _pedestrian),
        strict=True,
    )
)


def scenario_of(seed: int) -> Scenario:
    """Off fast roads, one in four starts from a standstill."""
    random = np.random.default_rng([seed, 0])
    scenario = _BUILDERS[family_of(seed)](random)
    standing = scenario.layout.style.limit_mps < DUAL.limit_mps and random.random() < 0.25
    share = 0.0 if standing else random.uniform(0.8, 1.0)
    scenario.speed_mps = min(scenario.speed_mps, share * scenario.layout.style.limit_mps)
    return scenario
