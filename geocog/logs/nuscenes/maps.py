"""nuScenes' map expansion and map masks, as rasters around the vehicle.

A raster covers 50 m to each side in cells of 0.1 m, indexed by x and then y.
"""

import functools
from pathlib import Path
from typing import Any

import cv2
import filelock
import numpy as np
import shapely
from PIL.Image import Dither
from PIL.PngImagePlugin import PngImageFile

from geocog.cache import cache_root, fingerprint
from geocog.logs.nuscenes.index import read_json
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats, Pixels, compose, rotate

CELL_M, CELLS = 0.1, 1000
_REACH_M = CELL_M * CELLS / 2


class Expansion:
    """The drivable area, and the road's boundary: the outline of all road segments and lanes."""

    def __init__(self, path: Path) -> None:
        layers = read_json(path)
        try:
            nodes = {node["token"]: (node["x"], node["y"]) for node in layers["node"]}
            records = {polygon["token"]: polygon for polygon in layers["polygon"]}

            def polygon(token: str) -> Any:
                outer = [nodes[node] for node in records[token]["exterior_node_tokens"]]
                holes = [
                    [nodes[n] for n in hole["node_tokens"]] for hole in records[token]["holes"]
                ]
                return shapely.Polygon(outer, [hole for hole in holes if hole]).buffer(0)

            areas = [polygon(t) for a in layers["drivable_area"] for t in a["polygon_tokens"] if t]
            roads = [
                polygon(row["polygon_token"]) for row in layers["road_segment"] + layers["lane"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise DriveError(f"{path} is not a nuScenes map expansion: {error}") from None
        self._drivable, self._boundary = shapely.union_all(areas), shapely.union_all(roads).boundary

    @staticmethod
    def _lines(shape: Any, pose: Floats) -> list[Any]:
        """The rings or lines of `shape` near `pose`, in cells, as OpenCV takes them."""
        corners = np.tile(pose[:2], 2) + 1.5 * _REACH_M * np.array([-1, -1, 1, 1])
        parts = shapely.get_parts(shapely.clip_by_rect(shape, *corners))
        lines = shapely.get_rings(parts) if shapely.get_dimensions(shape) == 2 else parts
        local = (rotate(shapely.get_coordinates(line) - pose[:2], -pose[2]) for line in lines)
        return [
            np.rint((xy[:, ::-1] + _REACH_M) / CELL_M - 0.5).astype(np.int32, order="C")
            for xy in local
        ]

    def drivable(self, pose: Floats) -> Pixels:
        raster = np.zeros((CELLS, CELLS), np.uint8)
        return np.asarray(cv2.fillPoly(raster, self._lines(self._drivable, pose), (1,)))

    def boundary(self, pose: Floats) -> Pixels:
        raster = np.zeros((CELLS, CELLS), np.uint8)
        return np.asarray(cv2.polylines(raster, self._lines(self._boundary, pose), False, (1,)))


@functools.lru_cache(4)
def expansion(path: Path) -> Expansion:
    return Expansion(path)


@functools.lru_cache(4)
def _mask(path: Path) -> Any:
    """One bit a pixel, cached and mapped: a mask has up to a billion pixels."""
    packed = cache_root() / "nuscenes" / f"{fingerprint([path])}.npy"
    with filelock.FileLock(f"{packed}.lock"):
        if not packed.exists():
            try:
                # By its class, since `Image.open` takes an image of this size for an attack.
                with PngImageFile(path) as image:
                    bits = image.convert("1", dither=Dither.NONE)
            except (OSError, SyntaxError) as error:
                raise DriveError(f"cannot read the map mask {path}: {error}") from None
            rows = np.frombuffer(bits.tobytes(), np.uint8).reshape(bits.height, -1)
            np.save(partial := packed.with_suffix(".partial.npy"), rows)
            partial.rename(packed)
    return np.load(packed, mmap_mode="r")


def on_mask(path: Path, pose: Floats, points_m: Floats) -> Any:
    """Whether points `[..., 2]` in the vehicle's frame lie on road or pavement."""
    mask = _mask(path)
    world = compose(pose, np.concatenate([points_m, points_m[..., :1]], axis=-1))
    columns, rows = np.rint(world[..., 0] / CELL_M), np.rint(len(mask) - world[..., 1] / CELL_M)
    inside = (rows >= 0) & (rows < len(mask)) & (columns >= 0) & (columns < 8 * mask.shape[1])
    rows, columns = (rows * inside).astype(int), (columns * inside).astype(int)
    return inside & (mask[rows, columns // 8] >> (7 - columns % 8) & 1 > 0)
