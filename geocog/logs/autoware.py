"""Autoware's conventions, apart from ROS."""

import math

import numpy as np

from geocog.safety.trajectory import Trajectory
from geocog.scene.poses import Floats, coast, compose

# `ObjectClassification.label` is an index into these.
CATEGORIES = (
    *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
    *("animal", "hazard", "over_drivable", "under_drivable"),
)
_SPACING_M = 0.1
_STANDING_MPS, _STANDING_STEPS = 0.1, 6
# That of Autoware's own velocity smoother.
_ENGAGE_MPS = 0.25
_BEYOND_M = np.arange(1, 7) / 2


def by_distance(trajectory: Trajectory) -> Floats:
    """`[n, 7]`: a time and a row for each of some distinct places.

    Autoware's controllers look up the speed by place, and stop at the first zero. So pulling away
    begins at a crawl, the rows end where the vehicle first stands, and the path goes on beyond.
    """
    rows = np.column_stack([trajectory.times_s, trajectory.rows])
    ahead = np.lib.stride_tricks.sliding_window_view(
        np.pad(rows[:, 4], (0, _STANDING_STEPS - 1), "edge"), _STANDING_STEPS
    )
    stands = np.flatnonzero(ahead.max(axis=1) < _STANDING_MPS)
    rows = rows[: stands[0] + 1] if stands.size else rows
    rows[:, 4] = np.where(rows[:, 5] < 0, rows[:, 4], rows[:, 4].clip(_ENGAGE_MPS))
    kept = [rows[0]]
    for row in rows[1:]:
        if math.dist(row[1:3], kept[-1][1:3]) >= _SPACING_M:
            kept.append(row)
    if not stands.size and len(kept) > 2:
        return np.array(kept)
    kept[-1][4:6], beyond = 0.0, np.tile(kept[-1], (len(_BEYOND_M), 1))
    beyond[:, 0] += _BEYOND_M
    beyond[:, 1:4] = compose(kept[-1][1:4], coast(np.array([1.0, 0.0]), kept[-1][6], _BEYOND_M))
    beyond[:, 4:6] = 0.0
    return np.vstack([kept, beyond])
