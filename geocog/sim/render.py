"""A ray caster for flat ground and upright blocks."""

import math

import numpy as np
from numpy.typing import NDArray

from geocog.compiled import compiled
from geocog.scene.poses import Floats, Pixels
from geocog.sim.scenery import BRAKING, CELL_M, LIGHTS, WINDOWS

_NEAR_M, FAR_M = 0.2, 220.0


@compiled
def _bounds(
    block: Floats, place: Floats, matrix: Floats, height: int, width: int
) -> tuple[int, int, int, int]:
    """The columns and rows that a block may cover, from its corners and where its edges are cut."""
    seen, cos, sin = np.empty((8, 3)), math.cos(block[6]), math.sin(block[6])
    for corner in range(8):
        along, across = block[3] * ((corner & 1) - 0.5), block[4] * ((corner >> 1 & 1) - 0.5)
        x, y = block[0] + along * cos - across * sin, block[1] + along * sin + across * cos
        z = block[2] + block[5] * ((corner >> 2) - 0.5)
        for axis in range(3):
            seen[corner, axis] = (
                (x - place[0, 3]) * place[0, axis]
                + (y - place[1, 3]) * place[1, axis]
                + (z - place[2, 3]) * place[2, axis]
            )
    left = top = 1e9
    right = bottom = -1e9
    for a in range(8):
        if _NEAR_M <= seen[a, 2] <= FAR_M:
            for b in (a, a ^ 1, a ^ 2, a ^ 4):
                part = 0.0
                if seen[b, 2] < _NEAR_M:
                    part = (seen[a, 2] - _NEAR_M) / (seen[a, 2] - seen[b, 2])
                depth = seen[a, 2] + part * (seen[b, 2] - seen[a, 2])
                u = (seen[a, 0] + part * (seen[b, 0] - seen[a, 0])) / depth * matrix[0, 0]
                v = (seen[a, 1] + part * (seen[b, 1] - seen[a, 1])) / depth * matrix[1, 1]
                left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    cx, cy = matrix[0, 2], matrix[1, 2]
    return (
        max(int(left + cx), 0),
        min(int(right + cx) + 1, width),
        max(int(top + cy), 0),
        min(int(bottom + cy) + 1, height),
    )


@compiled
def _paint(
    block: Floats, face: int, along: float, across: float, up: float
) -> tuple[float, float, float, bool]:
    """The colour of a point in the block's axes, and whether it shines by itself.

    Faces 0 and 1 are the back and the front.
    """
    pattern = block[10]
    if pattern == WINDOWS and face < 4:
        if (along + across + 30) % 3 < 1.4 and (up + block[2]) % 3.2 > 1.6:
            return 0.16, 0.2, 0.26, False
    elif pattern >= LIGHTS:
        if up < 0.2 - block[5] / 2:
            return 0.05, 0.05, 0.05, False
        lamp = abs(across) > block[4] / 2 - 0.5 and 0.55 < up + block[2] < 0.95
        if lamp and face == 0:
            return (1.0, 0.12, 0.1, True) if pattern == BRAKING else (0.35, 0.03, 0.03, False)
        if lamp and face == 1:
            return 0.95, 0.95, 0.8, True
    return block[7], block[8], block[9], False


@compiled
def _draw_block(
    block: Floats,
    place: Floats,
    matrix: Floats,
    light: Floats,
    colour: Floats,
    depth: Floats,
    kinds: Pixels,
) -> None:
    left, right, top, bottom = _bounds(block, place, matrix, depth.shape[0], depth.shape[1])
    cos, sin = math.cos(block[6]), math.sin(block[6])
    dx, dy, oz = place[0, 3] - block[0], place[1, 3] - block[1], place[2, 3] - block[2]
    ox, oy = dx * cos + dy * sin, dy * cos - dx * sin
    sun = light[0] * cos + light[1] * sin, light[1] * cos - light[0] * sin, light[2]
    for row in range(top, bottom):
        v = (row - matrix[1, 2]) / matrix[1, 1]
        for column in range(left, right):
            u = (column - matrix[0, 2]) / matrix[0, 0]
            wx = place[0, 0] * u + place[0, 1] * v + place[0, 2]
            wy = place[1, 0] * u + place[1, 1] * v + place[1, 2]
            rx, ry = wx * cos + wy * sin, wy * cos - wx * sin
            rz = place[2, 0] * u + place[2, 1] * v + place[2, 2]
            ix, iy, iz = 1 / rx, 1 / ry, 1 / rz
            hx, hy, hz = abs(ix) * block[3] / 2, abs(iy) * block[4] / 2, abs(iz) * block[5] / 2
            nx, ny, nz = -ox * ix - hx, -oy * iy - hy, -oz * iz - hz
            near = max(nx, ny, nz)
            if not _NEAR_M < near < min(nx + 2 * hx, ny + 2 * hy, nz + 2 * hz, depth[row, column]):
                continue
            axis, backwards = (
                (0, rx < 0) if near == nx else (1, ry < 0) if near == ny else (2, rz < 0)
            )
            face = 2 * axis + backwards
            r, g, b, shines = _paint(block, face, ox + near * rx, oy + near * ry, oz + near * rz)
            lit = 1.0 if shines else light[3] + max(sun[axis] * (2 * backwards - 1), 0.0)
            depth[row, column], kinds[row, column] = near, block[11]
            colour[row, column, 0], colour[row, column, 1] = r * lit, g * lit
            colour[row, column, 2] = b * lit


@compiled
def cast(
    place: Floats,
    matrix: Floats,
    cells: Pixels,
    corner: Floats,
    blocks: Floats,
    palette: Floats,
    light: Floats,
    colour: NDArray[np.float32],
    depth: NDArray[np.float32],
    kinds: Pixels,
) -> None:
    """Fill `colour` `[h, w, 3]`, 0 to 255, and `depth` `[h, w]`: along the axis, or infinite.

    `kinds` `[h, w]` gets the ground's material, or the last number of a block.
    `place` is `world_from_camera`. `palette` holds the materials, then the horizon and the zenith.
    `light` is the sun as a vector, the ambient share, and the haze a metre.
    """
    for row in range(depth.shape[0]):
        v = (row - matrix[1, 2]) / matrix[1, 1]
        for column in range(depth.shape[1]):
            u = (column - matrix[0, 2]) / matrix[0, 0]
            rise = place[2, 0] * u + place[2, 1] * v + place[2, 2]
            kinds[row, column] = 0
            if rise >= 0:
                depth[row, column], part = np.inf, min(2.5 * rise, 1.0)
                for k in range(3):
                    colour[row, column, k] = palette[-2, k] + part * (
                        palette[-1, k] - palette[-2, k]
                    )
                continue
            depth[row, column] = far = -place[2, 3] / rise
            x = place[0, 3] + far * (place[0, 0] * u + place[0, 1] * v + place[0, 2]) - corner[0]
            y = place[1, 3] + far * (place[1, 0] * u + place[1, 1] * v + place[1, 2]) - corner[1]
            i, j = int(y * (1 / CELL_M)), int(x * (1 / CELL_M))
            inside = 0 <= i < cells.shape[0] and 0 <= j < cells.shape[1]
            kinds[row, column] = material = cells[i, j] if inside else 0
            grain = ((i >> 3) * 73856093 ^ (j >> 3) * 19349663) * 83492791 >> 12 & 15
            lit = (light[3] + light[2]) * (0.96 + grain * 0.005)
            for k in range(3):
                colour[row, column, k] = palette[material, k] * lit
    for block in blocks:
        _draw_block(block, place, matrix, light, colour, depth, kinds)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            far = depth[row, column]
            clear = 1.0 if math.isinf(far) else 1 / (1 + light[4] * far)
            for k in range(3):
                mixed = palette[-2, k] + clear * (colour[row, column, k] - palette[-2, k])
                colour[row, column, k] = 255 * mixed
