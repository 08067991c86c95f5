"""One episode as it runs: the ego vehicle among the traffic, and how it ends."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from geocog.safety.forecast import at_fault
from geocog.safety.tracking import Course, Motion, moved
from geocog.safety.trajectory import STEP_NS, STEP_S
from geocog.safety.vehicle import Vehicle
from geocog.scene.ego import Command, EgoState
from geocog.scene.images import CameraImage
from geocog.scene.path import overlap
from geocog.scene.plan import Plan
from geocog.scene.poses import coast, compose, relative, wrap
from geocog.sim.episode import AFTERMATH_STEPS, Episode, Moment
from geocog.sim.expert import TIMES_S, Expert
from geocog.sim.scenarios import scenario_of
from geocog.sim.scenery import ASPHALT
from geocog.sim.seeds import start_ns

Ending = Literal["finished", "collision", "off_road", "off_route", "stuck", "timeout"]

VEHICLE = Vehicle()
_SUBSTEPS = 4
_PEDAL_LAG_S, _STEERING_LAG_S = 0.15, 0.08
_GRIP_MPS2, _ENGINE_MPS2, _LOCK = 8.0, 3.5, 0.22
_OFF_ROUTE_M = 9.0
_STUCK_STEPS, _MOST_STEPS = 150, 600
_BRAKE_LIGHT_MPS2 = -0.7
_SLIPS_A_STEP, _SLIP_MPS2 = 0.06, (1.8, 0.8)
_CORNERS = np.array([[x, y, 0] for x in (-0.5, 0.5) for y in (-0.5, 0.5)])


class World:
    """`ending` is None while it runs. `struck` holds those who ran into a blameless ego."""

    def __init__(self, seed: int, scale: int = 1) -> None:
        self._scenario = scenario = scenario_of(seed)
        self._expert, self._traffic = Expert(scenario, VEHICLE), scenario.traffic
        route = [edge.name for edge in scenario.route]
        categories = [actor.category for actor in self._traffic.vehicles]
        self.episode = Episode(seed, scenario.layout, route, categories, scale)
        aside = np.random.default_rng([seed, 3]).uniform(-1, 1, 3) * (0, 0.3, 0.015)
        pose = compose(scenario.path.at(scenario.start_m), aside)
        speed_mps = min(scenario.speed_mps, self._expert.safe_mps(scenario.start_m))
        bend = scenario.path.curvature(np.array([scenario.start_m]), 4.0)[0]
        self.motion = Motion._make([*pose.tolist(), speed_mps, 0.0, float(bend)])
        self.stamp_ns, self._station_m = start_ns(seed), scenario.start_m
        self.ending: Ending | None = None
        self.struck: set[int] = set()
        self._standing = 0
        self._settle()

    @property
    def now(self) -> Moment:
        return self.episode.moments[-1]

    @property
    def progress(self) -> float:
        """The share of the route that is done."""
        start_m, goal_m = self._scenario.start_m, self._scenario.goal_m
        return min(max((self._station_m - start_m) / (goal_m - start_m), 0.0), 1.0)

    def images(self, cameras: Sequence[str]) -> list[CameraImage]:
        return list(self.episode.images(cameras, (self.stamp_ns, self.stamp_ns + 1)))

    def expert_plan(self) -> Plan:
        """With the agents that it knows of, and their futures as it expects them."""
        ego, every = self.now.ego, slice(5, None, 5)
        known = [i for i, actor in enumerate(self._traffic.vehicles) if not actor.hidden]
        agents = dataclasses.replace(
            self.episode.agents_at(-1, ego.pose).only(known),
            futures=relative(ego.pose, self._futures[known, every]),
        )
        return Plan(ego, TIMES_S[every], self.now.advice[every], agents=agents)

    def step(self, course: Course | None, slip: Sequence[float] = (0.0, 0.0)) -> None:
        """Follow `course` for one step, or brake without one. `slip` is added to the controls."""
        motion, step_s = self.motion, STEP_S / _SUBSTEPS
        for index in range(_SUBSTEPS):
            stamp_ns = self.stamp_ns + index * STEP_NS // _SUBSTEPS
            wanted = course.control(stamp_ns, motion) if course else (-3.0, motion.curvature)
            most = min(_LOCK, _GRIP_MPS2 / max(motion.speed_mps, 1.0) ** 2)
            # Actuators have a resolution, which also keeps rounding in messages from mattering.
            pedal = round(min(max(wanted[0] + slip[0], -_GRIP_MPS2), _ENGINE_MPS2), 3)
            wheel = round(min(max(wanted[1] + slip[1], -most), most), 6)
            pedal += (motion.acceleration_mps2 - pedal) * math.exp(-step_s / _PEDAL_LAG_S)
            wheel += (motion.curvature - wheel) * math.exp(-step_s / _STEERING_LAG_S)
            motion = moved(Motion(*motion[:4], max(pedal, -motion[3] / step_s), wheel), step_s)
        self.motion, self.stamp_ns = motion, self.stamp_ns + STEP_NS
        self._traffic.advance()
        self._settle()
        if self.ending:
            self._run_out()

    def _note_others(self) -> None:
        rows = [
            (*a.position, a.size_m[2] / 2, *a.size_m, a.heading, a.speed, a.action["acceleration"])
            for a in self._traffic.vehicles
        ]
        others = np.reshape(rows, (-1, 9))
        others[:, 8] = (others[:, 8] < _BRAKE_LIGHT_MPS2) | (others[:, 7] < 0.1)
        self.episode.others.append(others)

    def _settle(self) -> None:
        scenario, traffic, motion = self._scenario, self._traffic, self.motion
        pose, near_m = np.array(motion[:3]), (self._station_m - 10, self._station_m + 10)
        self._station_m, left_m = map(float, scenario.path.project(pose[:2], near_m))
        zipping = scenario.zip_m[0] < self._station_m < scenario.zip_m[1]
        traffic.zipping = traffic.network.get_lane(scenario.zip_lane) if zipping else None
        traffic.place_ego(VEHICLE.boxes(pose), motion.speed_mps, self._station_m)
        self._note_others()
        futures = [actor.predict(TIMES_S) for actor in traffic.vehicles]
        self._futures = np.reshape(futures, (-1, len(TIMES_S), 3))
        advice = relative(pose, self._expert.plan(motion, self._station_m, left_m, self._futures))
        twist = motion.speed_mps, 0.0, motion.speed_mps * motion.curvature
        ego = EgoState(self.stamp_ns, *motion[:2], float(wrap(motion.heading_rad)), 0.0, *twist)
        command = Command(self.stamp_ns, scenario.command(self._station_m))
        self.episode.moments.append(Moment(ego, command, advice))
        self._standing = self._standing + 1 if motion.speed_mps < 0.3 else 0
        self.ending = self._ending(left_m)

    def _ending(self, left_m: float) -> Ending | None:
        pose, others = np.array(self.motion[:3]), self.episode.others[-1][:, [0, 1, 6, 3, 4]]
        box = VEHICLE.boxes(pose)
        for index in set(np.flatnonzero(overlap(box, others)).tolist()) - self.struck:
            if at_fault(pose, self.motion.speed_mps, others[index]):
                return "collision"
            self.struck.add(index)
        corners = compose(box[:3], _CORNERS * (*box[3:], 0))[:, :2]
        endings: dict[Ending, object] = {
            "off_road": (self.episode.cameras.ground.at(corners) < ASPHALT).any(),
            "off_route": abs(left_m) > _OFF_ROUTE_M,
            "finished": self._station_m >= self._scenario.goal_m,
            "stuck": self._standing > _STUCK_STEPS,
            "timeout": len(self.episode.moments) > _MOST_STEPS,
        }
        return next((ending for ending, reached in endings.items() if reached), None)

    def _run_out(self) -> None:
        """The traffic goes on around an ego that keeps to its route at the speed that it had."""
        speed_mps, station_m = self.motion.speed_mps, self._station_m
        for _ in range(AFTERMATH_STEPS):
            self._traffic.advance()
            station_m += speed_mps * STEP_S
            box = VEHICLE.boxes(self._scenario.path.at(station_m))
            self._traffic.place_ego(box, speed_mps, station_m)
            self._note_others()
        self.episode.finish()


def demonstration(seed: int, scale: int = 1, disturbed: bool = False) -> Episode:
    """An episode that the expert drives.

    A `disturbed` one errs now and then, for about a second, so that its advice shows recovery.
    """
    world, random, until_ns = World(seed, scale), np.random.default_rng([seed, 4]), 0
    while not world.ending:
        ego, slip, poses = world.now.ego, [0.0, 0.0], world.now.advice
        if disturbed and ego.stamp_ns >= until_ns and random.random() < _SLIPS_A_STEP:
            until_ns = ego.stamp_ns + int(random.integers(4, 14)) * STEP_NS
            ahead_mps2, aside_mps2 = random.normal(0, _SLIP_MPS2).tolist()
            bend = world.motion.curvature
        if ego.stamp_ns < until_ns:
            slip = [ahead_mps2, aside_mps2 / max(ego.forward_mps, 4) ** 2]
            poses = coast(np.array([1.0, 0]), bend, ego.forward_mps * TIMES_S)
        world.step(Course(ego.stamp_ns, TIMES_S, compose(ego.pose, poses)), slip)
    return world.episode
