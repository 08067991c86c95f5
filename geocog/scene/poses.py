"""Rigid transforms. A planar pose is `[x, y, heading]`; quaternions are `[x, y, z, w]`."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]

SECOND_NS = 1_000_000_000


def wrap(angle_rad: ArrayLike) -> Floats:
    return (np.asarray(angle_rad, float) + np.pi) % (2 * np.pi) - np.pi


def rotate(xy: Floats, angle_rad: float) -> Floats:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return xy @ np.array([[cos, sin], [-sin, cos]])


def compose(origin: Floats, poses: Floats) -> Floats:
    """Poses `[..., 3]` given in the frame of `origin`, in the frame that `origin` is given in."""
    xy = origin[:2] + rotate(poses[..., :2], origin[2])
    return np.concatenate([xy, wrap(poses[..., 2:] + origin[2])], axis=-1)


def relative(origin: Floats, poses: Floats) -> Floats:
    """The inverse of `compose`."""
    xy = rotate(poses[..., :2] - origin[:2], -origin[2])
    return np.concatenate([xy, wrap(poses[..., 2:] - origin[2])], axis=-1)


def interpolate(at: ArrayLike, times: Floats, poses: Floats) -> Floats:
    """Poses `[n, 3]` at other times, turning the short way and holding the ends."""
    at = np.asarray(at, float)
    x, y = np.interp(at, times, poses[:, 0]), np.interp(at, times, poses[:, 1])
    return np.stack([x, y, wrap(np.interp(at, times, np.unwrap(poses[:, 2])))], axis=-1)


def coast(velocity_mps: Floats, yaw_rate_rps: float, times_s: ArrayLike) -> Floats:
    """Where a constant body-frame twist leads after each time, which may be negative."""
    times = np.asarray(times_s, float)
    turn = yaw_rate_rps * times
    chord = times * np.sinc(turn / (2 * np.pi)) * complex(*velocity_mps) * np.exp(0.5j * turn)
    return np.stack([chord.real, chord.imag, turn], axis=-1)


def transform(translation: ArrayLike, quaternion: ArrayLike) -> Floats:
    """The 4x4 matrix of a translation and a quaternion of any non-zero length."""
    *axis, w = np.asarray(quaternion, float)
    sine = np.linalg.norm(axis)
    matrix = np.eye(4)
    if sine != 0:
        matrix[:3, :3] = cv2.Rodrigues(np.array(axis) / sine * 2 * math.atan2(sine, w))[0]
    matrix[:3, 3] = translation
    return matrix


def quaternion_of(matrix: Floats) -> Floats:
    vector = cv2.Rodrigues(np.ascontiguousarray(matrix[:3, :3]))[0].ravel()
    half = np.linalg.norm(vector) / 2
    return np.append(vector / 2 * np.sinc(half / np.pi), math.cos(half))


def heading_of(x: float, y: float, z: float, w: float) -> float:
    """The heading of a quaternion's x axis."""
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def apply(matrix: Floats, points: Floats) -> Floats:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def planar_transform(pose: Floats) -> Floats:
    """The 4x4 matrix of a planar pose."""
    return transform([pose[0], pose[1], 0], [0, 0, math.sin(pose[2] / 2), math.cos(pose[2] / 2)])
