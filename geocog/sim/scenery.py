"""What a layout looks like: its ground as a map of materials, and what stands beside the road."""

from dataclasses import dataclass

import cv2
import numpy as np

from geocog.scene.path import Path
from geocog.scene.poses import Floats, Pixels
from geocog.sim.roads import LANE_M, SHOULDER_M, Layout, strip

CELL_M = 0.1
VERGE, KERB, ASPHALT, WHITE, YELLOW = range(5)
PLAIN, WINDOWS, LIGHTS, BRAKING = range(4)
_LINE_M, _DASH_M = 0.24, 3.0
_FRACTION_BITS = 4


@dataclass(frozen=True, eq=False)
class Ground:
    """`cells[row, column]` is the material at `corner + CELL_M * (column, row)`."""

    cells: Pixels
    corner: Floats

    def paint(self, outline: Floats, material: int) -> None:
        points = ((outline - self.corner) / CELL_M - 0.5) * 2**_FRACTION_BITS
        cv2.fillPoly(self.cells, [points.round().astype(np.int32)], (material,), 8, _FRACTION_BITS)

    def at(self, xy: Floats) -> Pixels:
        places = ((xy - self.corner) / CELL_M).clip(0, np.array(self.cells.shape[::-1]) - 1)
        return np.asarray(self.cells[places[..., 1].astype(int), places[..., 0].astype(int)])


def _line(ground: Ground, path: Path, left_m: float, material: int, dashed: bool) -> None:
    # Filling takes in the cells that the outline passes through.
    sides = left_m + np.array([-0.5, 0.5]) * (_LINE_M - CELL_M)
    if not dashed:
        ground.paint(strip(path, *sides), material)
        return
    starts = np.arange(0, path.length_m - _DASH_M, 2.5 * _DASH_M)[:, None]
    for dash in path.at(starts + _DASH_M * np.array([0, 1, 1, 0]), sides[[0, 0, 1, 1]]):
        ground.paint(dash[:, :2], material)


def paint_ground(layout: Layout) -> Ground:
    edges = list(layout.edges.values())
    paved = [*map(layout.outline, edges), *layout.parking]
    low, high = (f(np.vstack(paved), axis=0) + m for f, m in ((np.min, -3), (np.max, 3)))
    ground = Ground(np.zeros(((high - low) / CELL_M).astype(int)[::-1], np.uint8), low)
    for edge in edges:
        half_m = edge.width_m / 2 + SHOULDER_M + (1.8 if layout.style.setting == "town" else 0.6)
        ground.paint(strip(edge.lines[0], -half_m - LANE_M * (len(edge.lines) - 1), half_m), KERB)
    for outline in paved:
        ground.paint(outline, ASPHALT)
    for edge in edges:
        if edge.width_m == LANE_M:
            _line(
                ground, edge.lines[0], LANE_M / 2, YELLOW if layout.style.two_way else WHITE, False
            )
            for line in edge.lines:
                _line(ground, line, -LANE_M / 2, WHITE, line is not edge.lines[-1])
    return ground


def roadside(layout: Layout, ground: Ground, random: np.random.Generator) -> Floats:
    """Blocks `[n, 11]`: centre x, y, z, length, width, height, heading, colour and pattern.

    Junctions are kept in plain view.
    """
    blocks, town = [], layout.style.setting == "town"
    forks = np.reshape([e.lines[0].xy[0] for e in layout.edges.values() if e.turn], (-1, 2))
    for edge in layout.edges.values():
        line, right_m = edge.lines[0], LANE_M * (len(edge.lines) - 1)
        for station_m in np.arange(8, line.length_m, 16):
            for side in (-1,) if layout.style.two_way else (-1, 1):
                away_m = random.uniform(12, 15) if town else random.uniform(7, 22)
                x, y, heading = line.at(station_m, side * away_m - right_m * (side < 0))
                around = (x, y) + (6 if town else 3) * np.mgrid[-1:2, -1:2].reshape(2, -1).T
                near_fork = (np.linalg.norm(forks - (x, y), axis=1) < 30).any()
                if near_fork or ground.at(around).any() or random.random() < 0.2:
                    continue
                if town:
                    length, height = random.uniform((9, 5), (14, 16))
                    colour = random.uniform(0.35, 0.7) + random.uniform(-0.08, 0.08, 3)
                    blocks.append([x, y, height / 2, length, 8, height, heading, *colour, WINDOWS])
                elif layout.style.setting == "country":
                    wide, tall, *leaves = random.uniform(
                        (2, 3, 0.1, 0.25, 0.05), (4, 6, 0.3, 0.5, 0.2)
                    )
                    blocks.append([x, y, 1, 0.5, 0.5, 2, 0, 0.3, 0.2, 0.1, PLAIN])
                    blocks.append([x, y, 2 + tall / 2, wide, wide, tall, heading, *leaves, PLAIN])
        if layout.style.setting == "motorway":
            count = max(round(line.length_m / 12), 1)
            middles, size = (np.arange(count) + 0.5) * line.length_m / count, line.length_m / count
            for left_m in (LANE_M / 2 + 1.6, -LANE_M / 2 - 1.6 - right_m):
                for x, y, heading in line.at(middles, left_m):
                    blocks.append([x, y, 0.45, size, 0.4, 0.9, heading, 0.7, 0.7, 0.68, PLAIN])
    return np.reshape(blocks, (-1, 11))
