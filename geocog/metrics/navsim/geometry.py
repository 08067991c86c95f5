"""Boxes and polygons for the kernels.

A box is x, y, heading, length, width: an array's last axis, or a tuple inside a kernel.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geocog.compiled import compiled
from geocog.scene.poses import Floats, wrap

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Geometries = NDArray[np.object_]
Box = tuple[float, float, float, float, float]

_CORNERS = np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]])


class Shapes(NamedTuple):
    """Polygon `i` has the `edges` (x1, y1, x2, y2) from `starts[i]` to `starts[i + 1]`.

    Its holes' edges are among them. `bounds` is `[n, 4]`: least x and y, then greatest.
    """

    edges: Floats
    starts: Ints
    bounds: Floats


def pack(polygons: Geometries) -> Shapes:
    rings, owners = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    joined = np.flatnonzero(ring[:-1] == ring[1:])
    starts = np.searchsorted(owners[ring[joined]], np.arange(len(polygons) + 1))
    return Shapes(np.hstack([points[joined], points[joined + 1]]), starts, shapely.bounds(polygons))


def box_corners(boxes: Floats) -> Floats:
    """`[..., 4, 2]`, counter-clockwise from the front left."""
    along, across = boxes[..., 3:4] * _CORNERS[:, 0], boxes[..., 4:5] * _CORNERS[:, 1]
    cos, sin = np.cos(boxes[..., 2:3]), np.sin(boxes[..., 2:3])
    x = boxes[..., 0:1] + (along * cos - across * sin)
    y = boxes[..., 1:2] + (along * sin + across * cos)
    return np.stack([x, y], axis=-1)


def box_polygons(boxes: Floats) -> Any:
    return shapely.polygons(box_corners(boxes))


def square(centre: Floats, radius_m: float) -> shapely.Polygon:
    return shapely.box(*(centre[:2] - radius_m), *(centre[:2] + radius_m))


def blend(before: Floats, after: Floats, fraction: Floats) -> Floats:
    """Between rows `[..., n]` whose third column is a heading, which turns the short way."""
    change = after - before
    change[..., 2] = wrap(change[..., 2])
    rows = before + fraction[..., None] * change
    rows[..., 2] = wrap(rows[..., 2])
    return rows


@compiled
def wrap_angle(angle_rad: float) -> float:
    return (angle_rad + math.pi) % (2 * math.pi) - math.pi


@compiled
def box_at(boxes: Floats, row: int, step: int) -> Box:
    box = boxes[row, step]
    return box[0], box[1], box[2], box[3], box[4]


@compiled
def advance(box: Box, distance_m: float) -> Box:
    x, y, heading, length, width = box
    x, y = x + distance_m * math.cos(heading), y + distance_m * math.sin(heading)
    return x, y, heading, length, width


@compiled
def _unrotate(dx: float, dy: float, cos: float, sin: float) -> tuple[float, float]:
    return dx * cos + dy * sin, dy * cos - dx * sin


@compiled
def _separates(box: Box, other: Box) -> bool:
    """Whether `other` lies wholly beyond one side of `box`."""
    x, y = _unrotate(other[0] - box[0], other[1] - box[1], math.cos(box[2]), math.sin(box[2]))
    cos, sin = abs(math.cos(other[2] - box[2])), abs(math.sin(other[2] - box[2]))
    return (
        2 * abs(x) > box[3] + other[3] * cos + other[4] * sin
        or 2 * abs(y) > box[4] + other[3] * sin + other[4] * cos
    )


@compiled
def boxes_touch(a: Box, b: Box) -> bool:
    """False where a centre is NaN, which is how an absent object is stored."""
    reach = (a[3] + a[4] + b[3] + b[4]) / 2
    near = abs(a[0] - b[0]) <= reach and abs(a[1] - b[1]) <= reach
    return near and not _separates(a, b) and not _separates(b, a)


@compiled
def near_bounds(bounds: Floats, shape: int, x: float, y: float, reach_m: float) -> bool:
    return (
        bounds[shape, 0] - reach_m <= x <= bounds[shape, 2] + reach_m
        and bounds[shape, 1] - reach_m <= y <= bounds[shape, 3] + reach_m
    )


@compiled
def contains(shapes: Shapes, shape: int, x: float, y: float) -> bool:
    """The boundary is outside."""
    if not near_bounds(shapes.bounds, shape, x, y, 0.0):
        return False
    edges, inside = shapes.edges, False
    for edge in range(shapes.starts[shape], shapes.starts[shape + 1]):
        y1, y2 = edges[edge, 1] - y, edges[edge, 3] - y
        if y1 * y2 > 0:
            continue
        x1, x2 = edges[edge, 0] - x, edges[edge, 2] - x
        side = x1 * y2 - x2 * y1
        if side == 0 and x1 * x2 <= 0:
            return False
        if (y1 > 0) != (y2 > 0) and (side > 0) == (y2 > y1):
            inside = not inside
    return inside


@compiled
def nearest_on_segment(x1: float, y1: float, x2: float, y2: float) -> tuple[float, float]:
    """The fraction of the way at which a segment is nearest to the origin, and the distance."""
    dx, dy = x2 - x1, y2 - y1
    squared = dx * dx + dy * dy
    fraction = min(max(-(x1 * dx + y1 * dy) / squared, 0.0), 1.0) if squared > 0 else 0.0
    return fraction, math.sqrt((x1 + fraction * dx) ** 2 + (y1 + fraction * dy) ** 2)


@compiled
def box_distance(box: Box, shapes: Shapes, shape: int, limit_m: float) -> float:
    """From a box to a polygon. Beyond `limit_m` it is only known to be so."""
    x, y, heading, length, width = box
    if not near_bounds(shapes.bounds, shape, x, y, limit_m + (length + width) / 2):
        return math.inf
    if contains(shapes, shape, x, y):
        return 0.0
    cos, sin, front, side = math.cos(heading), math.sin(heading), length / 2, width / 2
    edges, least = shapes.edges, math.inf
    for edge in range(shapes.starts[shape], shapes.starts[shape + 1]):
        x1, y1 = _unrotate(edges[edge, 0] - x, edges[edge, 1] - y, cos, sin)
        x2, y2 = _unrotate(edges[edge, 2] - x, edges[edge, 3] - y, cos, sin)
        clear = max(max(min(x1, x2), -max(x1, x2)) - front, max(min(y1, y2), -max(y1, y2)) - side)
        if clear > min(least, limit_m):
            continue
        if clear <= 0 and abs(x1 * y2 - x2 * y1) <= front * abs(y2 - y1) + side * abs(x2 - x1):
            return 0.0
        # A ring is closed, so each vertex is the start of one edge.
        least = min(least, math.hypot(max(abs(x1) - front, 0.0), max(abs(y1) - side, 0.0)))
        for dx in (-front, front):
            for dy in (-side, side):
                least = min(least, nearest_on_segment(x1 - dx, y1 - dy, x2 - dx, y2 - dy)[1])
    return least
