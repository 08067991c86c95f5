"""nuScenes has no official planning metric. These are the four protocols that papers use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, Pixels, rotate

STEPS = 6
TIMES_S = np.arange(1, STEPS + 1) / 2
PROTOCOLS = ("st-p3", "uniad", "bev-planner", "omnidrive")

_FINE_AHEAD_M = 1.485793
_COARSE_EGO = np.mgrid[97:105, 98:102].reshape(2, -1).T
_FLOOR = [0, 2, 6, 4]
# Whether pedestrians count, and whether boxes must be annotated in the present frame too.
_OBSTACLES = {
    "st-p3": (True, True),
    "uniad": (False, False),
    "bev-planner": (False, False),
    "omnidrive": (False, True),
}


def _cells_inside(centre_m: float, length_m: float) -> Floats:
    """The centres `[n, 2]` of the 0.1 m cells in the ego's box."""
    centres = -49.95 + 0.1 * np.arange(1000)
    x, y = centres[np.abs(centres - centre_m) < length_m / 2], centres[np.abs(centres) < 1.85 / 2]
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


_FINE_EGO, _CENTRED_EGO = _cells_inside(_FINE_AHEAD_M, 4.084), _cells_inside(0, 4.08)


def _headings(points_m: Floats, least_step_m: float) -> Floats:
    steps = np.diff(points_m, axis=0, prepend=np.zeros((1, 2)))
    return np.arctan2(steps[:, 1], steps[:, 0]) * (np.linalg.norm(steps, axis=1) >= least_step_m)


def _touches(raster: Pixels, cells: Floats) -> bool:
    rows, columns = np.clip(cells.astype(int), 0, len(raster) - 1).T
    return bool(raster[rows, columns].any())


def _fine_cells(ego_m: Floats, points_m: Floats, headings: Floats) -> list[Floats]:
    return [
        np.rint(rotate(ego_m, heading) / 0.1 + 499.5) + point / 0.1
        for point, heading in zip(points_m, headings, strict=True)
    ]


def _ego_cells(protocol: str, points_m: Floats) -> list[Floats]:
    if protocol in ("bev-planner", "omnidrive"):
        return _fine_cells(_FINE_EGO, points_m, _headings(points_m, 1.0))
    cells = [_COARSE_EGO + np.array([ahead, -left]) / 0.5 for ahead, left in points_m]
    return [(200, 0) + c * (-1, 1) for c in cells] if protocol == "st-p3" else cells


@dataclass(frozen=True, eq=False)
class Sample:
    """A keyframe, in its own vehicle frame. `driven_m` and `later` are the lidar's displacement and
    the boxes at up to six following keyframes. The rasters are those of `logs.nuscenes.maps`.
    """

    lidar_m: Floats
    driven_m: Floats
    now: Agents
    later: Sequence[Agents]
    drivable: Pixels | None = None
    boundary: Pixels | None = None

    def lidar_path(self, poses: Floats) -> Floats:
        """The protocols follow the lidar: its displacement `[n, 2]` along rear-axle poses."""
        turned = complex(*self.lidar_m) * np.exp(1j * poses[:, 2])
        return poses[:, :2] + np.column_stack([turned.real, turned.imag]) - self.lidar_m

    def _raster(self, protocol: str, agents: Agents) -> Pixels:
        pedestrians, known_only = _OBSTACLES[protocol]
        kinds, known = ("vehicle.", "human.pedestrian.")[: 1 + pedestrians], set(self.now.ids)
        counted = [
            category.startswith(kinds) and (name in known or not known_only)
            for name, category in zip(agents.ids, agents.categories, strict=True)
        ]
        corners = agents.corners()[np.array(counted, bool)][:, _FLOOR, :2]
        if protocol == "bev-planner":
            cells, size = np.trunc((corners + 49.95) / 0.1), 1000
        elif protocol == "omnidrive":
            cells, size = np.rint((corners + 50) / 0.1), 1000
        else:
            axes = (-1, -1) if protocol == "st-p3" else (1, -1)
            cells, size = np.rint(((corners - self.lidar_m) * axes + 50) / 0.5), 200
        raster = np.zeros((size, size), np.uint8)
        # One by one: drawn together, overlaps would cancel out.
        for outline in cells[..., ::-1].astype(np.int32, order="C"):
            cv2.fillPoly(raster, [outline], (1,))
        return raster

    @cached_property
    def _obstacles(self) -> dict[str, list[Pixels]]:
        return {name: [self._raster(name, agents) for agents in self.later] for name in PROTOCOLS}

    def _hits(self, protocol: str, rasters: Sequence[Pixels], points_m: Floats) -> Any:
        """Steps at which the driven path hits too do not count."""
        ours, driven = (
            np.array(list(map(_touches, rasters, _ego_cells(protocol, path))), bool)
            for path in (points_m, self.driven_m)
        )
        return ours & ~driven

    def _off_road(self, drivable: Pixels, points_m: Floats) -> Any:
        path = np.vstack([np.zeros(2), points_m])
        cells = _fine_cells(_CENTRED_EGO, path + np.array([_FINE_AHEAD_M, 0]), _headings(path, 0))
        start, *later = (_touches(drivable == 0, step) for step in cells)
        return np.array(later) & (not start)

    def score(self, poses: Floats | None) -> dict[str, list[float]]:
        """Each protocol's figures at 1, 2 and 3 s, for poses at `TIMES_S` or else the driver."""
        steps, scores = len(self.driven_m), {}
        points_m = self.driven_m if poses is None else self.lidar_path(poses[:steps])
        errors_m = np.linalg.norm(points_m - self.driven_m, axis=1)
        for protocol in PROTOCOLS if steps == STEPS else ("uniad",):
            flags = {"collision": self._hits(protocol, self._obstacles[protocol], points_m)}
            if protocol == "bev-planner" and self.boundary is not None:
                flags["intersection"] = self._hits(protocol, [self.boundary] * steps, points_m)
            if protocol == "omnidrive" and self.drivable is not None:
                flags["intersection"] = self._off_road(self.drivable, points_m)
            series = {"l2_m": errors_m} | {f"{k}_pct": 100.0 * v for k, v in flags.items()}
            for name, values in series.items():
                values = np.pad(values, (0, STEPS - steps))
                if protocol == "st-p3" or (name == "l2_m" and protocol != "uniad"):
                    values = np.cumsum(values) / np.arange(1, STEPS + 1)
                elif protocol != "uniad":
                    values = np.maximum.accumulate(values)
                scores[f"{protocol}/{name}"] = values[1::2].tolist()
        return scores
