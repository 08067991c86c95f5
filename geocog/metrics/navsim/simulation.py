"""From a plan to the states of a bicycle model that an LQR tracker drives along it."""

import functools
import math

import numpy as np

from geocog.compiled import compiled
from geocog.metrics.navsim import ego
from geocog.metrics.navsim.ego import DT_S, HEADING, STEPS, WHEELBASE_M, X, Y
from geocog.metrics.navsim.geometry import blend, wrap_angle
from geocog.scene.errors import InferenceError
from geocog.scene.poses import Floats, compose
from geocog.scene.traffic import TrafficScene

_LOOKAHEAD_STEPS = 10
_STOPPING_MPS = 0.2
_ACCELERATION_LAG_S, _STEERING_LAG_S = 0.2, 0.05
_MAX_STEERING_RAD = math.pi / 3
_JERK_PENALTY, _FIRST_CURVATURE_PENALTY, _CURVATURE_RATE_PENALTY = 1e-4, 1e-10, 1e-2
_HEADING_WEIGHT = 10.0


def simulate(scene: TrafficScene, plans: Floats, step_s: float = 0.5) -> Floats:
    """World states `[batch, 41, 11]` for plans `[batch, n, 3]` in the present vehicle frame."""
    plans = np.asarray(plans, float)
    if plans.ndim != 3 or plans.shape[1] < 1 or plans.shape[2] != 3:
        raise ValueError(f"plans must be [batch, n, 3], not {list(plans.shape)}")
    if not DT_S / 100 <= step_s < math.inf:
        raise ValueError(f"step_s must be at least a millisecond, not {step_s}")
    if not np.isfinite(plans).all():
        raise InferenceError("a plan holds NaN or infinity")
    poses = compose(scene.poses[-1], np.concatenate([np.zeros((len(plans), 1, 3)), plans], axis=1))
    knots_us = _official_times_us(scene.stamps_us[-1], step_s, plans.shape[1])
    knots_us[0] = 0
    return follow_timed(scene, poses, knots_us)


def follow_timed(scene: TrafficScene, poses: Floats, knots_us: Floats) -> Floats:
    """Follow world poses `[batch, n, 3]` that are due `knots_us` after the present."""
    times_us = _official_times_us(scene.stamps_us[-1], DT_S, STEPS)
    position = np.interp(times_us, knots_us, np.arange(len(knots_us)))
    before = np.minimum(position.astype(int), len(knots_us) - 2)
    return follow(scene, blend(poses[:, before], poses[:, before + 1], position - before))


def follow(scene: TrafficScene, targets: Floats) -> Floats:
    """Follow world poses `[batch, 41, 3]`, one for each step."""
    return _track(np.ascontiguousarray(targets), ego.logged_states(scene)[-1], _speed_fit())


def _official_times_us(stamp_us: int, step_s: float, steps: int) -> Floats:
    """Times after the stamp. They pass through float seconds, which moves some by 1 us."""
    return np.trunc((np.arange(steps + 1) * step_s + stamp_us * 1e-6) * 1e6) - stamp_us


@functools.cache
def _speed_fit() -> Floats:
    """The matrix from the steps' displacements to their smoothed speeds."""
    speeds = np.tril(np.full((STEPS, STEPS), DT_S))
    speeds[:, 0] = 1
    # Meant for jerk, the official penalty is a difference in its last row only.
    penalty = np.eye(STEPS)[1:-1]
    penalty[-1, -2:] = -1, 1
    design = DT_S * speeds
    normal = design.T @ design + _JERK_PENALTY * penalty.T @ penalty
    return speeds @ np.linalg.solve(normal, design.T)


@compiled
def _speed_profile(targets: Floats, fit: Floats) -> Floats:
    speeds_mps = np.zeros(STEPS)
    for k in range(STEPS):
        dx, dy = targets[k + 1, X] - targets[k, X], targets[k + 1, Y] - targets[k, Y]
        forward_m = dx * math.cos(targets[k, HEADING]) + dy * math.sin(targets[k, HEADING])
        for row in range(STEPS):
            speeds_mps[row] += fit[row, k] * forward_m
    return speeds_mps


@compiled
def _curvature_profile(targets: Floats, speeds_mps: Floats) -> Floats:
    """In the curvatures themselves the normal equations are tridiagonal.

    Only each pivot's excess over the coupling is carried, which stays exact at a standstill.
    """
    coupling = _CURVATURE_RATE_PENALTY / DT_S**2
    pivots, curvatures = np.empty(STEPS), np.empty(STEPS)
    excess, right = _FIRST_CURVATURE_PENALTY, 0.0
    for k in range(STEPS):
        distance_m = DT_S * speeds_mps[k]
        excess += distance_m**2
        right += distance_m * wrap_angle(targets[k + 1, HEADING] - targets[k, HEADING])
        pivots[k] = excess + coupling if k < STEPS - 1 else excess
        curvatures[k] = right / pivots[k]
        excess, right = excess * coupling / pivots[k], right * coupling / pivots[k]
    for k in range(STEPS - 2, -1, -1):
        curvatures[k] += coupling / pivots[k] * curvatures[k + 1]
    return curvatures


@compiled
def _steering_rate(state: Floats, target: Floats, command_mps2: float, curvatures: Floats) -> float:
    """The one input that, held over the look-ahead, costs least. `curvatures` start now."""
    dx, dy = state[X] - target[X], state[Y] - target[Y]
    lateral = dy * math.cos(target[HEADING]) - dx * math.sin(target[HEADING])
    heading = wrap_angle(state[HEADING] - target[HEADING])
    lateral_gain = heading_gain = 0.0
    for j in range(_LOOKAHEAD_STEPS):
        distance_m = (state[ego.VX] + command_mps2 * DT_S * j) * DT_S
        curvature = curvatures[min(j, len(curvatures) - 1)]
        lateral += distance_m * heading
        heading += distance_m * (state[ego.STEERING] / WHEELBASE_M - curvature)
        lateral_gain += distance_m * heading_gain
        heading_gain += distance_m * DT_S * j / WHEELBASE_M
    pull = lateral_gain * lateral + _HEADING_WEIGHT * heading_gain * wrap_angle(heading)
    return -pull / (lateral_gain**2 + _HEADING_WEIGHT * heading_gain**2 + 1)


@compiled
def _bicycle_step(old: Floats, new: Floats, command_mps2: float, command_rps: float) -> None:
    speed_mps, heading = old[ego.VX], old[HEADING]
    new[X] = old[X] + speed_mps * math.cos(heading) * DT_S
    new[Y] = old[Y] + speed_mps * math.sin(heading) * DT_S
    turn_rad = speed_mps * math.tan(old[ego.STEERING]) / WHEELBASE_M * DT_S
    new[HEADING] = wrap_angle(heading + turn_rad)
    new[ego.AX] = old[ego.AX] + DT_S / (DT_S + _ACCELERATION_LAG_S) * (command_mps2 - old[ego.AX])
    new[ego.VX] = speed_mps + new[ego.AX] * DT_S
    new[ego.STEERING_RATE] = DT_S / (DT_S + _STEERING_LAG_S) * command_rps
    steering = old[ego.STEERING] + new[ego.STEERING_RATE] * DT_S
    new[ego.STEERING] = min(max(steering, -_MAX_STEERING_RAD), _MAX_STEERING_RAD)
    new[ego.YAW_RATE] = new[ego.VX] * math.tan(new[ego.STEERING]) / WHEELBASE_M
    new[ego.YAW_ACCELERATION] = (new[ego.YAW_RATE] - old[ego.YAW_RATE]) / DT_S


@compiled
def _track(targets: Floats, initial: Floats, speed_fit: Floats) -> Floats:
    states = np.zeros((len(targets), STEPS + 1, ego.STATE_SIZE))
    for plan in range(len(targets)):
        speeds_mps = _speed_profile(targets[plan], speed_fit)
        curvatures = _curvature_profile(targets[plan], speeds_mps)
        for column in range(ego.STATE_SIZE):
            states[plan, 0, column] = initial[column]
        for k in range(STEPS):
            state = states[plan, k]
            wanted_mps = speeds_mps[min(k + _LOOKAHEAD_STEPS, STEPS - 1)]
            if wanted_mps <= _STOPPING_MPS and state[ego.VX] <= _STOPPING_MPS:
                command_mps2, command_rps = 0.5 * (wanted_mps - state[ego.VX]), 0.0
            else:
                command_mps2 = 10 / 11 * (wanted_mps - state[ego.VX])
                command_rps = _steering_rate(state, targets[plan, k], command_mps2, curvatures[k:])
            _bicycle_step(state, states[plan, k + 1], command_mps2, command_rps)
    return states
