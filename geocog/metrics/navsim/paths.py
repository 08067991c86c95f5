"""Polylines with headings. A path is `[n, 4]`: x, y, unwrapped heading and arc length."""

import math

import numpy as np

from geocog.compiled import compiled
from geocog.metrics.navsim.geometry import nearest_on_segment, wrap_angle
from geocog.scene.poses import Floats

ARC = 3


def vertex_poses(baseline: Floats) -> Floats:
    """Each vertex takes the heading of the segment that leaves it, and the last the one before."""
    steps = np.diff(baseline, axis=0)
    headings = np.arctan2(steps[:, 1], steps[:, 0])
    return np.column_stack([baseline, np.append(headings, headings[-1])])


def path_through(poses: Floats) -> Floats:
    lengths_m = np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1)
    arcs_m = np.append(0.0, np.cumsum(lengths_m))
    return np.column_stack([poses[:, :2], np.unwrap(poses[:, 2]), arcs_m])


def shifted(path: Floats, left_m: float) -> Floats:
    normals = np.column_stack([-np.sin(path[:, 2]), np.cos(path[:, 2]), np.zeros(len(path))])
    return path_through(path[:, :ARC] + left_m * normals)


def between(path: Floats, start_m: float, end_m: float) -> Floats:
    """The points `[n, 2]` of a part of the path, with both its ends."""
    inner = path[(path[:, ARC] > start_m) & (path[:, ARC] < end_m), :2]
    return np.vstack([pose_at(path, start_m)[:2], inner, pose_at(path, end_m)[:2]])


@compiled
def pose_at(path: Floats, arc_m: float) -> tuple[float, float, float]:
    """The ends are held."""
    arc_m = min(max(arc_m, 0.0), path[-1, ARC])
    low, high = 0, len(path) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if path[middle, ARC] < arc_m:
            low = middle
        else:
            high = middle
    a, b = path[low], path[high]
    part = (arc_m - a[ARC]) / (b[ARC] - a[ARC]) if b[ARC] > a[ARC] else 0.0
    heading = wrap_angle(a[2] + part * (b[2] - a[2]))
    return a[0] + part * (b[0] - a[0]), a[1] + part * (b[1] - a[1]), heading


@compiled
def project(path: Floats, points: Floats) -> tuple[Floats, Floats]:
    """For `points` `[n, 2]`: the arc length of the first nearest point, and the distance to it."""
    arcs_m, distances_m = np.empty(len(points)), np.empty(len(points))
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        least_m, arc_m, resume_m = math.inf, 0.0, 0.0
        for i in range(len(path) - 1):
            if path[i + 1, ARC] < resume_m:
                continue
            part, distance_m = nearest_on_segment(
                path[i, 0] - x, path[i, 1] - y, path[i + 1, 0] - x, path[i + 1, 1] - y
            )
            if distance_m < least_m:
                start_m, end_m = path[i, ARC], path[i + 1, ARC]
                least_m = distance_m
                arc_m = start_m + part * (end_m - start_m) if part < 1 else end_m
            # The path cannot come nearer faster than its own length grows.
            resume_m = path[i + 1, ARC] + (distance_m - least_m)
        arcs_m[index], distances_m[index] = arc_m, least_m
    return arcs_m, distances_m
