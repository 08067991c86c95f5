"""Plays scenes, each from a fresh start and into files of its own."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from geocog import CONSTANT_VELOCITY
from geocog.logs.agent_messages import reasoning_message
from geocog.logs.drive import ALWAYS, Drive, Span
from geocog.logs.navsim import Navsim
from geocog.logs.plan_messages import plan_messages
from geocog.logs.source import Scene, Source
from geocog.logs.writer import bag_writer
from geocog.models.wcog.config import WCogConfig
from geocog.planners import Planner, WCogOptions, load_planner
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.replay.judge import judge, judge_reasoning
from geocog.replay.players import Feed, Outcome, in_process, through_ros
from geocog.replay.rows import Row, frame_row
from geocog.runtime.bundle import Bundle
from geocog.safety.checks import Limits
from geocog.safety.guard import ANY_SPEED, Guard
from geocog.scene.errors import DriveError, Failure
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.poses import SECOND_NS
from geocog.scene.synchroniser import Synchroniser

# How much is played before a scene, for a planner with a memory, and around it for the rest.
_LEAD_IN_NS, _MARGIN_NS = 2 * SECOND_NS, SECOND_NS // 4


@dataclass(frozen=True)
class Contender:
    """A bundle, or None for constant velocity, and how it is run. `backend` has been chosen.

    With `every_s`, a replay plans only the first frame of each such stretch of time.
    """

    bundle: Bundle | None
    backend: str
    options: WCogOptions | None = None
    ros: bool = False
    composed: bool = False
    limits: Limits = field(default_factory=Limits)
    every_s: float = 0.0

    @property
    def id(self) -> str:
        return self.bundle.id if self.bundle else CONSTANT_VELOCITY

    @property
    def config(self) -> Any:
        return self.bundle.manifest.model if self.bundle else ConstantVelocity()

    def planner(self) -> Planner:
        return load_planner(self.bundle or CONSTANT_VELOCITY, self.backend, self.options)

    def guard(self) -> Guard:
        return Guard(
            self.limits, self.bundle.manifest.speed_range_mps if self.bundle else ANY_SPEED
        )


def scene_file(folder: Path, index: int, suffix: str = "jsonl") -> Path:
    """The first line of a scene's `jsonl` file describes the scene, and the others are rows."""
    return folder / f"{index}.{suffix}"


def _thinning(every_s: float) -> Callable[[int], bool]:
    """By the clock, so that where a scene starts does not matter."""
    period_ns, last = round(every_s * SECOND_NS), None

    def due(stamp_ns: int) -> bool:
        nonlocal last
        before, last = last, stamp_ns // period_ns
        return before != last

    return due if period_ns else lambda _: True


class ScenePlayer:
    """`tick` is called for each frame that is done."""

    def __init__(
        self, source: Source, contender: Contender, folder: Path, tick: Callable[[], object]
    ) -> None:
        self._source, self._contender, self._folder, self._tick = source, contender, folder, tick
        self._reactive = isinstance(source, Navsim) and bool(source.filter.reactive_all_mapping)

    @cached_property
    def _planner(self) -> Planner:
        return self._contender.planner()

    def _feed(self) -> contextlib.AbstractContextManager[Feed]:
        who = self._contender
        if who.ros:
            return through_ros(who.bundle, who.backend, who.options, who.composed)
        return contextlib.nullcontext(in_process(self._planner))

    def _outcomes(
        self, drive: Drive, owned: Span | None
    ) -> Iterator[tuple[Observation | None, Outcome]]:
        config, (start_ns, end_ns) = self._contender.config, owned or ALWAYS
        lead_ns = _LEAD_IN_NS if isinstance(config, WCogConfig) else _MARGIN_NS
        synchroniser, names = Synchroniser(config.cameras), [c.name for c in config.cameras]
        due = _thinning(0 if drive.scored else self._contender.every_s)
        with self._feed() as feed:
            for event in drive.events(names, owned and (start_ns - lead_ns, end_ns + _MARGIN_NS)):
                frames = [] if isinstance(event, Failure) else synchroniser.add(event)
                frames = [frame for frame in frames if due(frame.stamp_ns)]
                seen = {frame.stamp_ns: frame for frame in frames if isinstance(frame, Observation)}
                for outcome in [event] if isinstance(event, Failure) else feed(event, frames):
                    if start_ns <= outcome.stamp_ns < end_ns:
                        yield seen.get(outcome.stamp_ns), outcome

    def _rows(
        self, scene: Scene, drive: Drive, write: Callable[[str, int, Any], None]
    ) -> list[Row]:
        who, rows = self._contender, list[Row]()
        for seen, outcome in self._outcomes(drive, scene.span or drive.scored):
            if isinstance(outcome, Reasoning):
                write("/geocog/reasoning", outcome.stamp_ns, reasoning_message(outcome))
                judge_reasoning(rows[-1], np.array(who.config.times_s), outcome)
                continue
            plan = outcome if isinstance(outcome, Plan) else None
            if plan and seen:
                frame = seen.cameras[who.config.cameras[0].name].calibration.lens.frame
                for name, message in plan_messages(plan, who.id, who.backend, frame).items():
                    write(f"/geocog/{name}", plan.stamp_ns, message)
            rows.append(frame_row(scene.name, seen, outcome))
            if plan and seen:
                found = who.guard().review(dataclasses.replace(plan, origin=seen.ego))
                rows[-1]["guard"] = found and dataclasses.asdict(found)
            judge(rows[-1], drive, who.config, seen, plan, self._reactive)
            self._tick()
        return rows

    def play(self, index: int, scene: Scene) -> None:
        """A scene that cannot be read, or gives no frame, becomes one failed row."""
        about: Row = {"notes": [], "from_future": False, "listed": 0, "simulated": True}
        fault, rows, drive = DriveError(f"{scene.name} gave no frame"), [], None
        try:
            drive, cameras = self._source.drive(scene.drive), self._contender.config.cameras
            if missing := [c.name for c in cameras if c.required and c.name not in drive.frames]:
                raise DriveError(f"{drive.name} has no images from the {missing[0]} camera")
        except DriveError as error:
            fault, drive = error, None
        (plans := scene_file(self._folder, index, "mcap")).unlink(missing_ok=True)
        with bag_writer(plans) as write:
            if drive:
                rows = self._rows(scene, drive, write)
                listed = 1 if drive.scored else drive.frames[cameras[0].name]
                about = {
                    "notes": list(drive.notes),
                    "from_future": drive.commands_from_future,
                    "listed": listed,
                    "simulated": drive.simulated,
                }
        # A minute of a bag may hold odometry alone.
        if not rows and not (drive and scene.span):
            rows = [frame_row(scene.name, None, Failure.of(0, fault))]
        with (partial := scene_file(self._folder, index, "partial")).open(
            "w", encoding="utf-8"
        ) as file:
            file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in (about, *rows))
        partial.rename(scene_file(self._folder, index))
