"""An episode's cameras: how they are mounted, the weather, and what they see."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from geocog.logs.image_files import calibration
from geocog.scene.observation import FRONT
from geocog.scene.poses import Floats, Pixels, planar_transform
from geocog.scene.rig import Lens, Mount
from geocog.scene.views import VirtualCamera
from geocog.sim.render import cast
from geocog.sim.roads import Layout
from geocog.sim.scenery import (
    ASPHALT,
    BRAKING,
    LIGHTS,
    PLAIN,
    WHITE,
    YELLOW,
    Ground,
    paint_ground,
    roadside,
)
from geocog.sim.seeds import MAX_SCALE, start_ns

# Yaw in degrees, place ahead of and left of the rear axle, and size and focal length at scale 1.
RIG = {
    FRONT: (0, 1.7, 0.0, 288, 80, 104),
    "front_left": (55, 1.5, 0.5, 148, 80, 104),
    "front_right": (-55, 1.5, -0.5, 148, 80, 104),
    "back_left": (110, 1.0, 0.5, 148, 80, 104),
    "back_right": (-110, 1.0, -0.5, 148, 80, 104),
    "back": (180, 0.0, 0.0, 148, 80, 68),
}
_MOVER, _BRAKER, _WALKER = range(YELLOW + 1, YELLOW + 4)
_TRUTH = np.zeros((2, 256), np.uint8)
_TRUTH[0, [ASPHALT, WHITE, YELLOW]], _TRUTH[1, [_MOVER, _BRAKER, _WALKER]] = (
    (100, 255, 255),
    (130, 200, 255),
)
_NEAREST_M = 3.0
_GLASS = (0.13, 0.17, 0.22)
# The blocks of each kind of thing: centre along it, bottom, length, width and top, in shares of its
# size; then a colour, or None for its own.
_SHAPES = {
    "car": ((0, 0, 1, 1, 0.64, None), (-0.06, 0.64, 0.55, 0.88, 1, _GLASS)),
    "truck": (
        (0, 0, 1, 1, 0.4, None),
        (-0.12, 0.4, 0.76, 1, 1, None),
        (0.38, 0.4, 0.22, 0.9, 0.75, _GLASS),
    ),
    "bus": ((0, 0, 1, 1, 0.45, None), (0, 0.45, 1, 1, 0.8, _GLASS), (0, 0.8, 1, 1, 1, None)),
    "pedestrian": (
        (0, 0, 0.7, 0.75, 0.48, (0.1, 0.12, 0.25)),
        (0, 0.48, 1, 1, 0.86, None),
        (0, 0.86, 0.5, 0.42, 1, (0.75, 0.55, 0.42)),
    ),
    "obstacle": ((0, 0, 1, 1, 0.5, (0.95, 0.4, 0.05)), (0, 0.5, 1, 1, 1, (0.95, 0.95, 0.95))),
}


def scale_for(cameras: Sequence[VirtualCamera]) -> int:
    """The least at which the rig is as sharp as these views."""
    ratios = (c.focal_px / RIG[c.name][-1] for c in cameras if c.name in RIG)
    return min(math.ceil(max(ratios, default=1) - 0.05), MAX_SCALE)


def _mounted(
    seed_ns: int, name: str, scale: int, random: np.random.Generator
) -> tuple[Mount, Lens]:
    yaw_deg, ahead_m, left_m, width, height, focal_px = RIG[name]
    focal = focal_px * scale * random.uniform(0.97, 1.03)
    view = VirtualCamera(
        name=name, width=width * scale, height=height * scale, focal_px=focal, yaw_deg=yaw_deg
    )
    place = view.base_from_view(
        random.uniform(-1, 1, 3) * (0.15, 0.05, 0.08) + (ahead_m, left_m, 1.6)
    )
    place[:3, :3] = place[:3, :3] @ cv2.Rodrigues(np.radians(random.uniform(-1.5, 1.5, 3)))[0]
    matrix = view.matrix
    matrix[:2, 2] += random.uniform(-1, 1, 2) * scale
    return calibration(seed_ns, name, (view.width, view.height), matrix, place)


class Cameras:
    """`scale` multiplies the number of pixels each way, and changes nothing else."""

    def __init__(self, seed: int, layout: Layout, scale: int = 1) -> None:
        self._seed, self._layout = seed, layout
        random = np.random.default_rng([seed, 1])
        self.rig = {name: _mounted(start_ns(seed), name, scale, random) for name in RIG}
        # Small images are drawn at twice the size, or thin lines would come and go.
        self._fineness = 2 if scale < 3 else 1
        bearing, height, sun, ambient = random.uniform(
            (0, 0.3, 0, 0.4), (2 * np.pi, 1.3, 0.55, 0.8)
        )
        towards = np.array([math.cos(bearing), math.sin(bearing), math.tan(height)])
        self._light = np.array(
            [*sun * math.cos(height) * towards, ambient, random.uniform(0, 0.004)]
        )
        town, grey = layout.style.setting == "town", random.uniform(0.2, 0.42)
        verge = random.uniform((0.2, 0.35, 0.1), (0.5, 0.55, 0.25))
        horizon = random.uniform(0.6, 0.9) * random.uniform((0.85, 0.9, 0.85), (1.1, 1, 1.1))
        kerb = (0.66, 0.64, 0.6) if town else (0.52, 0.46, 0.36)
        zenith = horizon * random.uniform((0.4, 0.6, 0.95), (0.9, 0.9, 1.1))
        marks = (0.95, 0.95, 0.95), (0.95, 0.8, 0.2)
        self._palette = np.array(
            [verge, kerb, grey * random.uniform(0.95, 1.05, 3), *marks, horizon, zenith]
        )
        self._paints = random.uniform(0.05, 0.95, (64, 3))

    @cached_property
    def ground(self) -> Ground:
        return paint_ground(self._layout)

    @cached_property
    def _roadside(self) -> Floats:
        found = roadside(self._layout, self.ground, np.random.default_rng([self._seed, 2]))
        return np.pad(found, ((0, 0), (0, 1)))

    def blocks(self, categories: Sequence[str], boxes: Floats, braking: Sequence[bool]) -> Floats:
        """All that stands up, given the road users' world boxes `[n, 7]`."""
        found = []
        for index, (x, y, _, length, width, height, heading) in enumerate(boxes.tolist()):
            kind = (
                _WALKER
                if categories[index] == "pedestrian"
                else _BRAKER
                if braking[index]
                else _MOVER
            )
            lit = categories[index] in ("car", "truck", "bus")
            for ahead, bottom, long, wide, top, colour in _SHAPES[categories[index]]:
                pattern = (BRAKING if braking[index] else LIGHTS) if lit and not bottom else PLAIN
                dx, dy = ahead * length * math.cos(heading), ahead * length * math.sin(heading)
                centre = x + dx, y + dy, (bottom + top) / 2 * height
                size = long * length, wide * width, (top - bottom) * height
                found.append(
                    [*centre, *size, heading, *(colour or self._paints[index % 64]), pattern, kind]
                )
        return np.vstack([np.reshape(found, (-1, 12)), self._roadside])

    def render(self, name: str, pose: Floats, blocks: Floats) -> "View":
        (mount, lens), fine = self.rig[name], self._fineness
        matrix = lens.matrix * fine
        matrix[:2, 2] += (fine - 1) / 2
        depth = np.empty((lens.height * fine, lens.width * fine), np.float32)
        drawn = np.empty((*depth.shape, 3), np.float32), depth, np.empty(depth.shape, np.uint8)
        place, ground = planar_transform(pose) @ mount.parent_from_child, self.ground
        cast(place, matrix, ground.cells, ground.corner, blocks, self._palette, self._light, *drawn)
        return View(name, (lens.width, lens.height), *drawn)


class View:
    """What one camera sees."""

    def __init__(
        self, camera: str, size: tuple[int, int], colour: Floats, depth: Floats, kinds: Pixels
    ) -> None:
        self.camera, self._size, self._depth, self._kinds = camera, size, depth, kinds
        self.rgb = np.asarray(cv2.convertScaleAbs(self._shrunk(colour)))

    def _shrunk(self, image: Any) -> Any:
        return cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)

    @property
    def depth_m(self) -> Floats:
        """Along the optical axis, and infinite for the sky."""
        # Its inverse is what varies linearly across a surface.
        with np.errstate(divide="ignore"):
            return np.asarray(1 / self._shrunk(1 / self._depth))

    @property
    def truth(self) -> Pixels:
        """`[h, w, 3]`: how near each pixel is, how much it is road, and how much a road user."""
        nearness = cv2.convertScaleAbs(255 * np.sqrt(_NEAREST_M / self.depth_m))
        return np.dstack([nearness, *(self._shrunk(cv2.LUT(self._kinds, t)) for t in _TRUTH)])
