"""Closes the loop between a world and a stack, which is in this process or behind ROS topics."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from geocog.replay.players import Outcome
from geocog.safety.tracking import Course
from geocog.safety.trajectory import STEP_S, Trajectory
from geocog.scene.errors import Failure
from geocog.scene.images import CameraImage
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.rig import Lens
from geocog.scene.schema import Schema
from geocog.scene.synchroniser import Input
from geocog.sim.stack import Stack
from geocog.sim.world import World


class Handicaps(Schema):
    latency_s: float = Field(
        default=0.0, ge=0, le=10, description="Of each plan; rounded up to 0.1 s."
    )
    blank: bool = Field(default=False, description="Give the planner black images.")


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


def _frame(
    world: World, cameras: Sequence[str], blank: bool
) -> Sequence[Lens | CameraImage | Plan]:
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
        stack.reveal(world.episode)
        if trajectory := stack.tick(world.stamp_ns):
            record.trajectories.append(trajectory)
            course = Course.of(trajectory) if len(trajectory.rows) else None
        elif record.plans and not record.trajectories:
            course = Course(record.plans[-1].stamp_ns, *record.plans[-1].path())
        world.step(course)
        events = []
    return record
