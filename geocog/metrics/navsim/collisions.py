"""No at-fault collision (NC) and time to collision (TTC)."""

import math

import numpy as np

from geocog.compiled import compiled
from geocog.metrics.navsim import ego
from geocog.metrics.navsim.geometry import Bools, Box, advance, box_at, boxes_touch
from geocog.metrics.navsim.surroundings import Places
from geocog.metrics.navsim.tracks import STATIC, STOPPED_MPS, Tracks
from geocog.scene.poses import Floats

_AHEAD_RAD, _BEHIND_RAD = math.radians(30), math.radians(150)
_LOOKAHEAD_STEPS = (0, 3, 6, 9)
_MOVING_MPS = 0.005


def collision_scores(
    states: Floats, boxes: Floats, places: Places, tracks: Tracks, version: int
) -> dict[str, Floats]:
    """`nc`, `ttc`, and the first offending step of each, which is infinite where there is none."""
    speeds_mps = np.hypot(states[..., ego.VX], states[..., ego.VY])
    astray = places.multi_lane | places.off_road
    stopped = tracks.speeds_mps <= STOPPED_MPS
    faults = _first_faults(states, boxes, speeds_mps, astray, tracks.boxes, stopped)
    last_step = ego.STEPS - (max(_LOOKAHEAD_STEPS) if version == 2 else 0)
    exposed = astray | places.axle_in_intersection
    threats = _first_threats(states, boxes, speeds_mps, exposed, tracks.boxes, last_step)
    ttc_step = threats.min(axis=1, initial=np.inf)
    penalties = np.where(tracks.kinds == STATIC, 0.5, 0.0)
    return {
        "nc": np.where(np.isinf(faults), 1.0, penalties).min(axis=1, initial=1.0),
        "ttc": np.isinf(ttc_step).astype(float),
        "nc_step": faults.min(axis=1, initial=np.inf),
        "ttc_step": ttc_step,
    }


@compiled
def _bearing_rad(state: Floats, other: Box) -> float:
    direction = math.atan2(other[1] - state[ego.Y], other[0] - state[ego.X])
    return math.acos(math.cos(direction - state[ego.HEADING]))


@compiled
def _first_faults(
    states: Floats, boxes: Floats, speeds_mps: Floats, astray: Bools, others: Floats, stopped: Bools
) -> Floats:
    """`[batch, tracks]`. A track's first contact decides: it is a fault, or excuses the track."""
    steps = np.full((len(states), len(others)), np.inf)
    for plan in range(len(states)):
        for track in range(len(others)):
            for k in range(ego.STEPS + 1):
                box, other = box_at(boxes, plan, k), box_at(others, track, k)
                if not boxes_touch(box, other):
                    continue
                bumper = advance((box[0], box[1], box[2], 0.0, box[4]), box[3] / 2)
                behind = _bearing_rad(states[plan, k], other) > _BEHIND_RAD
                active = not behind and (boxes_touch(bumper, other) or astray[plan, k])
                if speeds_mps[plan, k] > STOPPED_MPS and (stopped[track] or active):
                    steps[plan, track] = k
                break
    return steps


@compiled
def _first_threats(
    states: Floats, boxes: Floats, speeds_mps: Floats, exposed: Bools, others: Floats, last: int
) -> Floats:
    """As `_first_faults`, for the ego's box moved ahead at its speed."""
    steps = np.full((len(states), len(others)), np.inf)
    for plan in range(len(states)):
        decided = np.zeros(len(others), np.bool_)
        for k in range(last + 1):
            if speeds_mps[plan, k] < _MOVING_MPS:
                continue
            for ahead in _LOOKAHEAD_STEPS:
                box = advance(box_at(boxes, plan, k), speeds_mps[plan, k] * ahead * ego.DT_S)
                for track in range(len(others)):
                    other = box_at(others, track, k + ahead)
                    if decided[track] or not boxes_touch(box, other):
                        continue
                    decided[track] = True
                    bearing = _bearing_rad(states[plan, k], other)
                    if bearing < _AHEAD_RAD or (exposed[plan, k] and bearing <= _BEHIND_RAD):
                        steps[plan, track] = k
    return steps
