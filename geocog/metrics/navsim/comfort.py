"""Comfort (v1), history comfort and extended comfort (v2)."""

import functools

import numpy as np
from scipy.signal import savgol_filter

from geocog.metrics.navsim import ego
from geocog.metrics.navsim.geometry import blend
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats
from geocog.scene.traffic import TrafficScene

MAX_GAP_S = 0.55
_HISTORY_FRAMES = 4
_SMOOTHING, _JERK_WINDOW, _YAW_WINDOW = 8, 15, 5
# Longitudinal and lateral acceleration, jerk, longitudinal jerk, yaw rate, yaw acceleration.
_LOWER = np.array([-4.05, -4.89, -8.37, -4.13, -0.95, -1.93])
_UPPER = np.array([2.40, 4.89, 8.37, 4.13, 0.95, 1.93])
# Acceleration, jerk, yaw rate, yaw acceleration.
_MAX_RMS = np.array([0.7, 0.5, 0.1, 0.1])


@functools.cache
def _filter_matrix(samples: int, window: int, order: int, derivative: int) -> Floats:
    return savgol_filter(np.eye(samples), window, order, derivative, ego.DT_S)


def _filtered(signals: Floats, window: int, derivative: int = 0, order: int = 2) -> Floats:
    """Savitzky-Golay along `[batch, n]`, as one product a row so that the batch cannot matter."""
    matrix = _filter_matrix(signals.shape[1], window, order, derivative)
    return (signals[:, None] @ matrix)[:, 0].round(8)


def _magnitude(states: Floats) -> Floats:
    return _filtered(np.hypot(states[..., ego.AX], states[..., ego.AY]), _SMOOTHING)


def _within_bounds(states: Floats, forward_mps2: Floats, window: int, jerk_window: int) -> Floats:
    headings = np.unwrap(states[..., ego.HEADING])
    signals = [
        _filtered(forward_mps2, window),
        _filtered(states[..., ego.AY], window),
        _filtered(_magnitude(states), jerk_window, 1),
        _filtered(_filtered(forward_mps2, _SMOOTHING), jerk_window, 1),
        _filtered(headings, _YAW_WINDOW, 1),
        _filtered(headings, _YAW_WINDOW, 2, order=3),
    ]
    stacked = np.stack(signals, axis=-1)
    return ((stacked > _LOWER) & (stacked < _UPPER)).all(axis=(1, 2)).astype(float)


def comfort(states: Floats) -> Floats:
    return _within_bounds(states, states[..., ego.AX], states.shape[1], states.shape[1])


def history_states(scene: TrafficScene) -> Floats:
    """The recorded past at the simulation's rate, officially one sample short of the present."""
    states = ego.logged_states(scene)[-_HISTORY_FRAMES:]
    stamps = scene.stamps_us[-_HISTORY_FRAMES:]
    knots_us = np.subtract(stamps, stamps[0])
    times_us = np.arange(0, knots_us[-1], ego.DT_US)[:-1]
    position = np.interp(times_us, knots_us, np.arange(len(knots_us)))
    before = position.astype(int)
    return blend(states[before], states[before + 1], position - before)


def history_comfort(states: Floats, history: Floats | None) -> Floats:
    if history is None or not len(history):
        return np.ones(len(states))
    states = np.concatenate([np.broadcast_to(history, (len(states), *history.shape)), states], 1)
    # Not the rigid-body formula, but the official one.
    turning = states[..., ego.YAW_RATE] ** 2 + states[..., ego.YAW_ACCELERATION]
    forward_mps2 = states[..., ego.AX] + ego.AXLE_TO_CENTRE_M * turning
    return _within_bounds(states, forward_mps2, _SMOOTHING, _JERK_WINDOW)


def extended_comfort(states: Floats, previous_states: Floats, gap_s: float) -> float:
    """Whether states `[41, 11]` agree with those simulated for the frame `gap_s` earlier."""
    if not 0 < gap_s < MAX_GAP_S:
        raise DriveError(
            f"extended comfort compares frames less than {MAX_GAP_S} s apart, not {gap_s:g} s"
        )
    shift = round(gap_s / ego.DT_S)
    pair = np.stack([states[: len(states) - shift], previous_states[shift:]])
    magnitude, headings = _magnitude(pair), np.unwrap(pair[..., ego.HEADING])
    signals = [
        magnitude,
        _filtered(magnitude, _JERK_WINDOW, 1),
        _filtered(headings, _YAW_WINDOW, 1),
        _filtered(headings, _YAW_WINDOW, 2),
    ]
    now, previous = np.stack(signals, axis=1)
    return float((np.sqrt(np.mean((now - previous) ** 2, axis=1)) <= _MAX_RMS).all())
