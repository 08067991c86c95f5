"""The sub-scores of simulated states that need no other trajectory to compare with."""

from dataclasses import dataclass

import numpy as np

from geocog.metrics.navsim.collisions import collision_scores
from geocog.metrics.navsim.comfort import comfort, history_comfort
from geocog.metrics.navsim.ego import ego_boxes
from geocog.metrics.navsim.geometry import Bools
from geocog.metrics.navsim.lights import RedLights
from geocog.metrics.navsim.paths import project
from geocog.metrics.navsim.surroundings import Surroundings
from geocog.metrics.navsim.tracks import Tracks
from geocog.scene.poses import Floats

Columns = dict[str, Floats]

_DIRECTION_WINDOW_STEPS = 11
_DIRECTION_LIMITS_M = (2.0, 6.0)
_LANE_DEVIATION_M, _LANE_PATIENCE_STEPS = 0.5, 20


@dataclass(frozen=True, eq=False)
class Course:
    version: int
    surroundings: Surroundings
    centerline: Floats

    def judge(
        self, states: Floats, tracks: Tracks, lights: RedLights, history: Floats | None = None
    ) -> Columns:
        """All sub-scores but `ep`, and `progress_m`. Without `history`, `hc` is one."""
        boxes = ego_boxes(states)
        centres = boxes[..., :2]
        places = self.surroundings.locate(states, boxes)
        columns = collision_scores(states, boxes, places, tracks, self.version)
        columns["dac"] = np.where(places.off_road.any(axis=1), 0.0, 1.0)
        arcs_m, _ = self._project(centres[:, [0, -1]])
        columns["progress_m"] = np.maximum(arcs_m[:, 1] - arcs_m[:, 0], 0.0)
        if self.version == 1:
            columns["ddc"] = _driving_direction(centres, places.off_route)
            columns["comfort"] = comfort(states)
        else:
            outside = ~places.centre_in_intersection
            columns["ddc"] = _driving_direction(centres, places.off_route & outside)
            columns["tlc"] = lights.compliance(boxes)
            columns["lk"] = _lane_keeping(self._project(centres)[1], outside)
            columns["hc"] = history_comfort(states, history)
        return columns

    def _project(self, points: Floats) -> Floats:
        flat = np.ascontiguousarray(points).reshape(-1, 2)
        return np.reshape(project(self.centerline, flat), (2, *points.shape[:-1]))


def _driving_direction(centres: Floats, oncoming: Bools) -> Floats:
    moved_m = np.linalg.norm(centres[:, 1:] - centres[:, :-1], axis=-1) * oncoming[:, 1:]
    total_m = moved_m.cumsum(axis=1)
    windows_m = total_m[:, _DIRECTION_WINDOW_STEPS:] - total_m[:, :-_DIRECTION_WINDOW_STEPS]
    worst_m = np.maximum(windows_m.max(axis=1), total_m[:, _DIRECTION_WINDOW_STEPS - 1])
    return 1 - 0.5 * np.searchsorted(_DIRECTION_LIMITS_M, worst_m, side="right")


def _lane_keeping(deviations_m: Floats, counted: Bools) -> Floats:
    wide = deviations_m > _LANE_DEVIATION_M
    count = (counted & wide).cumsum(axis=1)
    at_last_reset = np.maximum.accumulate(count * (counted & ~wide), axis=1)
    return ((count - at_last_reset).max(axis=1) < _LANE_PATIENCE_STEPS).astype(float)
