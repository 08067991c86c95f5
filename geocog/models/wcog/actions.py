"""A trajectory in Game-CoT's words."""

import math

import numpy as np

from geocog.models.wcog.text import COURSES, SPEEDS
from geocog.scene.poses import Floats

KEEP_SPEED, ACCELERATE, SLOW_DOWN, STOP = SPEEDS
KEEP_LANE, TURN_LEFT, TURN_RIGHT, CHANGE_LEFT, CHANGE_RIGHT = COURSES
HORIZON_S = 4.0
STANDING_MPS = 0.5

_SPEED_CHANGE_MPS = 1.0
_TURN_RAD = math.radians(30)
_LANE_CHANGE_M = (1.5, 5.5)


def _horizon(times_s: Floats, poses: Floats) -> tuple[Floats, float]:
    """The poses from now to the horizon, and the speed there."""
    count = max(int(np.searchsorted(times_s, HORIZON_S + 1e-6)), 1)
    times, poses = np.append(0.0, times_s[:count]), np.vstack([np.zeros(3), poses[:count]])
    # Over half a second at least, so that a fine trajectory's noise is not taken for speed.
    start = max(int(np.searchsorted(times, times[-1] - 0.5 + 1e-6)) - 1, 0)
    return poses, math.dist(poses[-1, :2], poses[start, :2]) / (times[-1] - times[start])


def gist_of(speed_mps: float, times_s: Floats, poses: Floats) -> Floats:
    """What `action_of` goes by, each in -1..1 and steepest near its thresholds: the change of
    speed, whether it still moves, its way to the left and its turn.
    """
    poses, final_mps = _horizon(times_s, poses)
    change = (final_mps - abs(speed_mps)) / (2 * _SPEED_CHANGE_MPS)
    left, turn = poses[-1, 1] / (2 * _LANE_CHANGE_M[0]), poses[-1, 2] / _TURN_RAD
    return np.tanh([change, final_mps - STANDING_MPS, left, turn])


def action_of(speed_mps: float, times_s: Floats, poses: Floats) -> tuple[str, str]:
    """The speed and course of one or more poses `[n, 3]`, in the frame of a vehicle that now moves
    at `speed_mps`. Only the first four seconds count.
    """
    poses, final_mps = _horizon(times_s, poses)
    change_mps = final_mps - abs(speed_mps)
    speed = ACCELERATE if change_mps > 0 else SLOW_DOWN
    if final_mps < STANDING_MPS:
        speed = STOP
    elif abs(change_mps) < _SPEED_CHANGE_MPS:
        speed = KEEP_SPEED
    return speed, _course(poses)


def _course(poses: Floats) -> str:
    headings, left_m = np.unwrap(poses[:, 2]), poses[-1, 1]
    if abs(headings[-1]) > _TURN_RAD:
        return TURN_LEFT if headings[-1] > 0 else TURN_RIGHT
    # In a bend the heading stays turned; in a lane change it comes back.
    towards = headings * np.sign(left_m)
    if _LANE_CHANGE_M[0] < abs(left_m) < _LANE_CHANGE_M[1] and towards[-1] < 0.6 * towards.max():
        return CHANGE_LEFT if left_m > 0 else CHANGE_RIGHT
    return KEEP_LANE
