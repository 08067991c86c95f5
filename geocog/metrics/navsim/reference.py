"""PDM-Closed, the rule-based plan that a plan's progress is measured against."""

from dataclasses import dataclass

import numpy as np

from geocog.metrics.navsim import ego, totals
from geocog.metrics.navsim.course import Course
from geocog.metrics.navsim.lights import RedLights
from geocog.metrics.navsim.paths import shifted
from geocog.metrics.navsim.proposals import Obstacles, Proposals
from geocog.metrics.navsim.simulation import follow, follow_timed
from geocog.metrics.navsim.tracks import Tracks, forecast
from geocog.scene.poses import Floats
from geocog.scene.traffic import TrafficScene

_OFFSETS_M = (0.0, -1.0, 1.0)
_SPEED_FRACTIONS = np.array([0.2, 0.4, 0.6, 0.8, 1.0])
_DEFAULT_LIMIT_MPS = 15.0


@dataclass(frozen=True, eq=False)
class Reference:
    """The best of 15 proposals: its world `poses` `[51, 3]`, and its `states` `[1, 41, 11]`."""

    poses: Floats
    states: Floats
    proposal_scores: Floats


def plan_reference(
    scene: TrafficScene, course: Course, log: Tracks, lights: RedLights, limit_mps: float | None
) -> Reference:
    state = ego.logged_states(scene)[-1]
    box = ego.ego_boxes(state)
    tracks = forecast(log, box)
    obstacles = Obstacles(tracks, lights.polygons, box)
    targets_mps = _SPEED_FRACTIONS * (limit_mps or _DEFAULT_LIMIT_MPS)
    paths = [
        Proposals(shifted(course.centerline, offset_m), state, targets_mps, obstacles)
        for offset_m in _OFFSETS_M
    ]
    states = follow(scene, np.concatenate([proposals.poses for proposals in paths]))
    columns = course.judge(states, tracks[~tracks.touching(box)], lights)
    best_m = float(totals.gated_progress_m(columns, course.version).max())
    columns["ep"] = totals.ego_progress(columns, best_m, course.version)
    scores = totals.total(columns, course.version)
    path, speed = divmod(int(scores.argmax()), len(targets_mps))
    poses = paths[path].continued(speed)
    knots_us = np.arange(len(poses), dtype=float) * ego.DT_US
    return Reference(poses, follow_timed(scene, poses[None], knots_us), scores)
