"""Scores batches of plans in one scene."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from geocog.metrics.navsim import ego, totals
from geocog.metrics.navsim.centerline import centerline_lanes, centerline_path
from geocog.metrics.navsim.comfort import history_states
from geocog.metrics.navsim.course import Columns, Course
from geocog.metrics.navsim.lights import RedLights
from geocog.metrics.navsim.mapindex import index_of
from geocog.metrics.navsim.reactive import ReactiveTraffic, Traffic
from geocog.metrics.navsim.reference import plan_reference
from geocog.metrics.navsim.route import corrected_route, logged_route
from geocog.metrics.navsim.simulation import simulate
from geocog.metrics.navsim.surroundings import Surroundings
from geocog.metrics.navsim.tracks import Tracks, annotated, replayed
from geocog.scene.errors import ConfigError, DriveError
from geocog.scene.poses import Floats
from geocog.scene.traffic import TrafficScene

_FRAMES = {1: 11, 2: 9}


@dataclass(frozen=True, eq=False)
class Scores:
    """`total` is PDMS, or EPDMS without extended comfort. Every column is `[batch]`.

    `unfiltered` holds the parts before the human filter, with `progress_m` and the first offending
    steps `nc_step` and `ttc_step` (infinite if none). `reference` holds the same but `ep` for
    PDM-Closed, in the traffic of each plan. `traffic` is empty unless it was reactive.
    """

    parts: dict[str, Floats]
    total: Floats
    states: Floats
    unfiltered: dict[str, Floats]
    reference: dict[str, Floats]
    traffic: Sequence[Traffic] = ()


class Scorer:
    """Does all the work that depends on the scene alone, once."""

    def __init__(self, scene: TrafficScene, version: Literal[1, 2]) -> None:
        _check(scene, version)
        self.scene, self.version = scene, version
        index, pose = index_of(scene.road), np.asarray(scene.poses[-1], float)
        self._box = ego.ego_boxes(pose)
        logged = logged_route(index, scene.route)
        self.route = corrected_route(index, logged, pose)
        self.route_lanes = index.lanes_of(self.route)
        lanes = centerline_lanes(index, self.route, pose)
        surroundings = Surroundings(index, self._box, set(self.route_lanes))
        self.course = Course(version, surroundings, centerline_path(lanes))

        self._log = annotated(scene.agents[: _FRAMES[version]])
        self._tracks = replayed(self._log)
        if version == 2:
            self._tracks = self._tracks[~self._tracks.touching(self._box)]
        self._lights = RedLights(index, index.lanes_of(logged), scene.red_lights[: _FRAMES[2]])
        self._history = history_states(scene)
        red_now = RedLights(index, self.route_lanes, scene.red_lights[:1])
        limit_mps = lanes[0].speed_limit_mps
        self.reference = plan_reference(scene, self.course, self._log, red_now, limit_mps)
        self._reference_columns = self._judge(self.reference.states, self._tracks)
        self._human_columns: dict[bool, Columns] = {}

    def score(self, plans: Floats, step_s: float = 0.5, reactive: bool = False) -> Scores:
        """`plans` `[batch, n, 3]` are in the present vehicle frame, the first pose `step_s` on."""
        if reactive and self.version == 1:
            raise ConfigError("reactive traffic is part of EPDMS only; score with version 2")
        states = simulate(self.scene, plans, step_s)
        traffic = [self._reactive.around(run) for run in states] if reactive else []
        if traffic:
            columns, reference = self._react(states, traffic)
        else:
            columns = self._judge(states, self._tracks)
            reference = {k: v.repeat(len(states)) for k, v in self._reference_columns.items()}
        rival_m = totals.gated_progress_m(reference, self.version)
        columns["ep"] = totals.ego_progress(columns, rival_m, self.version)
        parts = {name: columns[name] for name in totals.PARTS[self.version]}
        if self.version == 2 and (human := self.human(reactive)):
            parts = totals.human_filtered(parts, human)
        return Scores(parts, totals.total(parts, self.version), states, columns, reference, traffic)

    def human(self, reactive: bool = False) -> Columns | None:
        """The columns `[1]` of the logged future, without history and in its own traffic."""
        if self.scene.human is not None and reactive not in self._human_columns:
            states = simulate(self.scene, self.scene.human[None])
            tracks = self._reactive.around(states[0]).tracks if reactive else self._tracks
            self._human_columns[reactive] = self.course.judge(states, tracks, self._lights)
        return self._human_columns.get(reactive)

    @functools.cached_property
    def _reactive(self) -> ReactiveTraffic:
        return ReactiveTraffic(index_of(self.scene.road), self._log, self._box)

    def _judge(self, states: Floats, tracks: Tracks) -> Columns:
        return self.course.judge(states, tracks, self._lights, self._history)

    def _react(self, states: Floats, traffic: Sequence[Traffic]) -> tuple[Columns, Columns]:
        """The plans' columns, and the reference's in the traffic that each plan causes."""
        pairs = [
            self._judge(np.stack([run, self.reference.states[0]]), own.tracks)
            for run, own in zip(states, traffic, strict=True)
        ]
        plans, reference = (
            {name: np.array([pair[name][side] for pair in pairs]) for name in pairs[0]}
            for side in range(2)
        )
        return plans, reference


def _check(scene: TrafficScene, version: int) -> None:
    if version not in _FRAMES:
        raise ConfigError(f"there is no NAVSIM version {version}; choose 1 (PDMS) or 2 (EPDMS)")
    # PDMS reads the lights for its reference only.
    needs = {
        "agents": (len(scene.agents), _FRAMES[version]),
        "traffic lights": (len(scene.red_lights), _FRAMES[2] if version == 2 else 1),
    }
    for what, (frames, needed) in needs.items():
        if frames < needed:
            raise DriveError(
                f"NAVSIM v{version} needs {what} for {needed} frames from the present on, "
                f"and the scene has {frames}"
            )
    if not 0 < len(scene.stamps_us) == len(scene.poses) == len(scene.dynamics):
        raise DriveError("the ego's history needs a stamp, a pose and dynamics for each frame")
    if (np.diff(scene.stamps_us) <= 0).any():
        raise DriveError("the stamps of the ego's history do not increase")
    recorded = scene.poses, scene.dynamics, () if scene.human is None else scene.human
    if not all(np.isfinite(values).all() for values in recorded):
        raise DriveError("the ego's recorded motion holds NaN or infinity")
