"""A plan drawn over the image that it was made from. Imports no ROS."""

import itertools
import math

import cv2
import numpy as np

from geocog.scene.observation import CameraFrame
from geocog.scene.plan import Plan
from geocog.scene.poses import Floats, Pixels, apply

PLAN_RGB, AGENT_RGB, REGION_RGB = (60, 160, 255), (255, 160, 0), (255, 60, 200)
_WIDEST_PX = 960
_NEAREST_M = 0.5
# Of `Agents.corners`, those that differ along one axis.
_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if a ^ b in (1, 2, 4)]


def overlay(frame: CameraFrame, plan: Plan, caption: str) -> Pixels:
    lens, camera_from_base = (
        frame.calibration.lens,
        np.linalg.inv(frame.calibration.base_from_camera),
    )
    scale = min(_WIDEST_PX / lens.width, 1.0)
    size = round(lens.width * scale), max(round(lens.height * scale), 1)
    image = cv2.resize(frame.decode(math.floor(1 / scale)), size, interpolation=cv2.INTER_AREA)
    # Far outside the view, a lens's polynomial would fold points back in.
    widest = 1.5 * math.hypot(lens.width, lens.height) / 2 / min(lens.focal_px)

    def draw(segments: Floats, colour: tuple[int, int, int]) -> None:
        """`[n, 2, 3]` in the vehicle's frame."""
        rays = apply(camera_from_base, segments)
        near = np.linalg.norm(rays[..., :2], axis=2) < widest * rays[..., 2]
        if len(rays := rays[(near & (rays[..., 2] > _NEAREST_M)).all(axis=1)]):
            pixels = np.rint(lens.pixels(rays) * scale).astype(np.int32)
            cv2.polylines(image, list(pixels), False, colour, 2)

    ground = plan.at(np.linspace(0, plan.times_s[-1], 41)) * (1, 1, 0)
    draw(np.stack([ground[:-1], ground[1:]], axis=1), PLAN_RGB)
    if plan.agents:
        draw(plan.agents.corners()[:, _EDGES].reshape(-1, 2, 3), AGENT_RGB)
    for region in plan.regions:
        x1, y1, x2, y2 = (round(value * scale) for value in region.box_px)
        cv2.rectangle(image, (x1, y1), (x2, y2), REGION_RGB, 2)
        cv2.putText(
            image, region.category, (x1 + 3, y1 + 13), cv2.FONT_HERSHEY_PLAIN, 1, REGION_RGB
        )
    cv2.putText(image, caption, (4, 14), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))
    return np.asarray(image)
