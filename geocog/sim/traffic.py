"""Other road users: highway-env's IDM and MOBIL drivers, and a few with a part to play."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from highway_env.road.lane import AbstractLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle

from geocog.scene.path import Path
from geocog.scene.poses import Floats
from geocog.sim.roads import LANE_M

# The least and greatest length, width and height.
SIZES_M = {
    "car": ((4.2, 1.75, 1.4), (5.0, 1.95, 1.8)),
    "truck": ((6.5, 2.2, 2.8), (8.5, 2.4, 3.4)),
    "bus": ((10.0, 2.4, 3.0), (11.5, 2.5, 3.2)),
    "pedestrian": ((0.5, 0.6, 1.6), (0.6, 0.7, 1.9)),
    "obstacle": ((0.6, 2.4, 1.0), (0.8, 2.8, 1.3)),
}
_LATERAL_MPS2, _EASING_MPS2 = 2.0, 1.2


def safe_speeds(path: Path, stations_m: Floats, limit_mps: float) -> Floats:
    """At rising stations: within the limit, and slowing in good time for each bend."""
    bends = np.abs(path.curvature(stations_m, 6.0))
    squares = np.minimum(limit_mps**2, _LATERAL_MPS2 / (bends + 1e-9))
    gained = 2 * _EASING_MPS2 * stations_m
    return np.sqrt(np.minimum.accumulate((squares + gained)[::-1])[::-1] - gained)


class Way(AbstractLane):
    """A lane from end to end of a route, so that a driver sees past the next junction."""

    forbidden = False

    def __init__(self, path: Path, limit_mps: float) -> None:
        self.path, self.length, self.speed_limit = path, path.length_m, limit_mps
        self._stations_m = np.arange(0, path.length_m, 2.0)
        self._speeds_mps = safe_speeds(path, self._stations_m, limit_mps)
        self._known: dict[bytes, tuple[float, float]] = {}

    def survey(self, positions: Floats) -> None:
        """Place everyone at once: drivers ask for each other's places many times a step."""
        places = np.column_stack(self.path.project(positions)).tolist()
        self._known = {
            p.tobytes(): (s, left) for p, (s, left) in zip(positions, places, strict=True)
        }

    def local_coordinates(self, position: Floats) -> tuple[float, float]:
        if position.tobytes() not in self._known:
            self.survey(position[None])
        return self._known[position.tobytes()]

    def position(self, longitudinal: float, lateral: float) -> Floats:
        return self.path.at(longitudinal, lateral)[:2]

    def heading_at(self, longitudinal: float) -> float:
        return float(self.path.at(longitudinal)[2])

    def width_at(self, longitudinal: float) -> float:
        # highway-env adds a metre each side, and would follow what is parked beside the lane.
        return LANE_M - 0.4

    def safe_mps(self, station_m: float) -> float:
        return float(np.interp(station_m, self._stations_m, self._speeds_mps))


class Actor(Vehicle):
    """Something that stays where it is put. A `hidden` one is not yet known to the expert."""

    hidden = False
    position: Floats

    def __init__(self, road: Road, category: str, pose: Floats, speed_mps: float = 0.0) -> None:
        super().__init__(road, pose[:2], pose[2], speed_mps)
        self.category, self.size_m = category, road.np_random.uniform(*SIZES_M[category])
        self.LENGTH, self.WIDTH = self.size_m[:2]
        self.check_collisions = False

    def act(self, action: Any = None) -> None:
        pass

    def step(self, dt: float) -> None:
        pass

    def predict(self, times_s: Floats) -> Floats:
        """World poses `[times, 3]`."""
        return np.array([*self.position, self.heading]) + np.outer(times_s, [*self.velocity, 0])


class Walker(Actor):
    """Crosses once the ego is within `cue_m`. It is hidden for its first `screened_m`."""

    cue_m, screened_m, pace_mps, walked_m = 0.0, 0.0, 1.3, 0.0
    hidden = True

    def step(self, dt: float) -> None:
        if self.walked_m or math.dist(self.road.ego.position, self.position) < self.cue_m:
            self.speed = self.pace_mps if self.walked_m < 12 else 0.0
            self.position = self.position + self.velocity * dt
            self.walked_m += self.speed * dt
            self.hidden = self.walked_m < self.screened_m


@dataclass(frozen=True)
class Crossing:
    """Where a lane comes onto the ego's route: from `own_m` to `own_end_m` along itself.

    The ego is in the way from passing `line_m` on its route, until `ego_end_m`.
    """

    own_m: float
    own_end_m: float
    line_m: float
    ego_end_m: float


class Driver(Actor, IDMVehicle):
    """It has the right of way at its `crossing`, but waits for an ego that is already there."""

    COMFORT_ACC_MAX, COMFORT_ACC_MIN, ACC_MAX = 2.0, -3.0, 7.0
    DISTANCE_WANTED, TIME_WANTED = 9.5, 1.2
    KP_LATERAL, LANE_CHANGE_MIN_ACC_GAIN, POLITENESS = 0.7, 0.5, 0.5
    crossing: Crossing | None = None

    def __init__(
        self, road: Road, category: str, lane: tuple[str, str, int], station_m: float, pace: float
    ) -> None:
        """`pace` is the share of the safe speed that it drives at."""
        way = road.network.get_lane(lane)
        super().__init__(road, category, way.path.at(station_m), pace * way.safe_mps(station_m))
        self.lane_index = self.target_lane_index = lane
        self.lane, self.pace, self.enable_lane_change = way, pace, False
        self.DISTANCE_WANTED += self.LENGTH / 2 - 2.3

    @property
    def station_m(self) -> float:
        return float(self.lane.local_coordinates(self.position)[0])

    def act(self, action: Any = None) -> None:
        road, station_m = self.road, self.station_m
        self.target_speed = self.pace * self.lane.safe_mps(station_m)
        IDMVehicle.act(self)
        ego, zone, rates = road.ego, self.crossing, [self.action["acceleration"]]
        if zone and zone.line_m < road.ego_m < zone.ego_end_m:
            gap_m = zone.own_m - station_m - self.LENGTH / 2
            if self.speed**2 < 2 * self.ACC_MAX * gap_m or (gap_m > -1 and self.speed < 1):
                rates.append(-(self.speed**2) / (2 * max(gap_m - 1, 0.1)))
        if self.lane is road.zipping and self.lane_distance_to(ego) > 0:
            rates.append(max(self.acceleration(self, ego), self.COMFORT_ACC_MIN))
        self.action["acceleration"] = max(min(rates), -self.ACC_MAX)

    def step(self, dt: float) -> None:
        self.action["acceleration"] = max(self.action["acceleration"], -self.speed / dt)
        IDMVehicle.step(self, dt)

    def follow_road(self) -> None:
        pass

    def on_state_update(self) -> None:
        """Its lane is never one of another route, however near that passes."""
        if self.lane_index != self.target_lane_index:
            target = self.road.network.get_lane(self.target_lane_index)
            if abs(target.local_coordinates(self.position)[1]) < LANE_M / 2:
                self.lane_index, self.lane = self.target_lane_index, target

    def predict(self, times_s: Floats) -> Floats:
        way = self.road.network.get_lane(self.target_lane_index)
        station_m, left_m = way.local_coordinates(self.position)
        braking = min(self.action["acceleration"], -1e-6)
        moving_s = np.minimum(times_s, self.speed / -braking)
        ahead_m = moving_s * (self.speed + braking * moving_s / 2)
        drift = np.exp(-self.KP_LATERAL * moving_s)
        return way.path.at(station_m + ahead_m, left_m * drift)


class Braker(Driver):
    """At `cue_s` it brakes to a stand, and after `wait_s` drives on."""

    cue_s, braking_mps2, wait_s = 0.0, 0.0, 0.0

    def act(self, action: Any = None) -> None:
        super().act()
        if self.road.time_s > self.cue_s and self.wait_s > 0:
            self.action["acceleration"] = -self.braking_mps2
            self.wait_s -= self.road.step_s * (self.speed < 0.05)


class Cutter(Driver):
    """Once it is less than `cue_m` ahead of the ego, it moves into the lane `into`."""

    cue_m, into = 0.0, ("", "", 0)

    def act(self, action: Any = None) -> None:
        if 0 < -self.lane_distance_to(self.road.ego) < self.cue_m:
            self.target_lane_index = self.into
        super().act()


class Traffic(Road):
    """Everyone but the ego, for whom `ego` stands in, `ego_m` along its route.

    Drivers in the lane `zipping` let the ego in ahead of them.
    """

    def __init__(self, random: np.random.Generator, limit_mps: float, step_s: float) -> None:
        super().__init__(RoadNetwork(), np_random=random)
        self.limit_mps, self.step_s, self.time_s, self.ego_m = limit_mps, step_s, 0.0, 0.0
        self.zipping: Way | None = None
        self.ego = Vehicle(None, np.zeros(2))
        self.ego.target_speed, self.ego.check_collisions = limit_mps, False
        self.objects = [self.ego]

    def add_ways(self, name: str, paths: Sequence[Path]) -> list[tuple[str, str, int]]:
        """Lanes side by side, between which drivers may change."""
        for path in paths:
            self.network.add_lane(name, f"{name} end", Way(path, self.limit_mps))
        return [(name, f"{name} end", index) for index in range(len(paths))]

    def place_ego(self, box: Floats, speed_mps: float, station_m: float) -> None:
        ego, self.ego_m = self.ego, station_m
        ego.position, ego.heading, ego.speed = box[:2].copy(), box[2], speed_mps
        ways = self.network.lanes_list()
        positions = np.array([thing.position for thing in (*self.vehicles, ego)])
        for way in ways:
            way.survey(positions)
        ego.lane = min(ways, key=lambda way: way.distance(ego.position))

    def advance(self) -> None:
        self.act()
        for vehicle in self.vehicles:
            vehicle.step(self.step_s)
        self.time_s += self.step_s
