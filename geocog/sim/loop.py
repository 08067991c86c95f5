"""Closes the loop between a world and a stack, which is in this process or behind ROS topics."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from geocog.planners import Planner
from geocog.replay.players import Outcome, in_process
from geocog.safety.guard import Guard
from geocog.safety.tracking import Course
from geocog.safety.trajectory import STEP_S, Trajectory
from geocog.scene.ego import EgoState
from geocog.scene.errors import Failure
from geocog.scene.images import CameraImage
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.rig import Lens
from geocog.scene.schema import Schema
from geocog.scene.synchroniser import Input, Synchroniser
from geocog.sim.world import World


class Handicaps(Schema):
    latency_s: float = Field(0.0, ge=0, le=10, description="Of each plan; rounded up to 0.1 s.")
    blank: bool = Field(False, description="Give the planner black images.")


class Stack(ABC):
    """A planner that reads `cameras`, and maybe a guard. With no cameras, the expert plans."""

    cameras: Sequence[str]

    @abstractmethod
    def send(self, event: Input | Plan) -> Iterable[Outcome]:
        """What the planner has answered since the last call. A `Plan` is the expert's."""

    @abstractmethod
    def tick(self, world: World) -> Trajectory | None:
        """The guard's newest, once it is time for the world's next step."""


class LocalStack(Stack):
    def __init__(self, planner: Planner | None, guard: Guard | None) -> None:
        views = planner.cameras if planner else ()
        self.cameras, self._guard = [view.name for view in views], guard
        self._synchroniser, self._feed = Synchroniser(views), planner and in_process(planner)

    def send(self, event: Input | Plan) -> list[Outcome]:
        if isinstance(event, Plan):
            outcomes: list[Outcome] = [event]
        else:
            outcomes = list(self._feed(event, self._synchroniser.add(event))) if self._feed else []
        if self._guard:
            if isinstance(event, EgoState):
                self._guard.observe(event)
            for outcome in outcomes:
                if isinstance(outcome, Plan):
                    self._guard.offer(outcome)
        return outcomes

    def tick(self, world: World) -> Trajectory | None:
        return self._guard and self._guard.tick(world.stamp_ns)


@dataclass
class Record:
    """`trajectories` are the guard's, one for each step."""

    plans: list[Plan] = field(default_factory=list)
    thoughts: list[Reasoning] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    trajectories: list[Trajectory] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome, Plan):
            self.plans.append(outcome)
        elif isinstance(outcome, Reasoning):
            self.thoughts.append(outcome)
        else:
            self.failures.append(outcome)


def _frame(world: World, cameras: Sequence[str], blank: bool) -> Sequence[Lens | CameraImage | Plan]:
    if not cameras:
        return [world.expert_plan()]
    images, rig = world.images(cameras), world.episode.cameras.rig
    lenses = [dataclasses.replace(rig[i.camera][1], stamp_ns=i.stamp_ns) for i in images]
    blanks = (dataclasses.replace(image, data=np.zeros_like(image.data)) for image in images)
    return [*lenses, *(blanks if blank else images)]


def drive(world: World, stack: Stack, handicaps: Handicaps | None = None) -> Record:
    """Run the world to its end.

    Latency holds a frame back under its own stamp, and no other is taken meanwhile: to the guard,
    that is a planner which is busy for so long.
    """
    handicaps, record = handicaps or Handicaps(), Record()
    delay, course = math.ceil(handicaps.latency_s / STEP_S - 1e-9), None
    events: list[Input | Plan] = [mount for mount, _ in world.episode.cameras.rig.values()]
    held: Sequence[Input | Plan] = ()
    while not world.ending:
        events += [world.now.ego, world.now.command]
        if (len(world.episode.moments) - 1) % max(delay, 1) == 0:
            fresh = _frame(world, stack.cameras, handicaps.blank)
            events, held = [*events, *(held if delay else fresh)], fresh
        for event in events:
            for outcome in stack.send(event):
                record.add(outcome)
        if trajectory := stack.tick(world):
            record.trajectories.append(trajectory)
            course = Course.of(trajectory) if len(trajectory.rows) else None
        elif record.plans and not record.trajectories:
            course = Course(record.plans[-1].stamp_ns, *record.plans[-1].path())
        world.step(course)
        events = []
    return record
