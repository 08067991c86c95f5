"""The view that grounding is labelled in, and boxes carried from it into other views."""

import functools

import cv2
import numpy as np
import simplejpeg

from geocog.scene.observation import FRONT, CameraFrame
from geocog.scene.plan import Region
from geocog.scene.poses import apply
from geocog.scene.rig import Calibration, Lens
from geocog.scene.views import VirtualCamera, Warp

_WIDTH = 768
_LEAST_FOCAL_PX = 0.4 * _WIDTH
_LEAST_LEFT = 0.01
_RIM = np.array([[x, y] for x in (0, 0.5, 1) for y in (0, 0.5, 1)])
# All views of one camera share its position, so any position serves.
_ORIGIN = Calibration(Lens(0, FRONT, FRONT, 1, 1, (1, 1), (0, 0)), np.eye(4))


def label_camera(lens: Lens) -> VirtualCamera:
    """As wide as the real camera, up to 103 degrees, so that it holds any bundle's front view."""
    (fx, fy), scale = lens.focal_px, _WIDTH / lens.width
    focal_px = round(max(fx * scale, _LEAST_FOCAL_PX), 1)
    height = min(round(lens.height * scale * fx / fy), _WIDTH)
    return VirtualCamera(name=FRONT, width=_WIDTH, height=height, focal_px=focal_px)


def seen_by(camera: VirtualCamera, regions: list[Region], source: VirtualCamera) -> list[Region]:
    """Regions of the view `source`, without those that `camera` does not see."""
    if camera == source or not regions:
        return regions
    low, high = np.array([region.box for region in regions]).reshape(-1, 2, 1, 2).swapaxes(0, 1)
    pixels = (low + _RIM * (high - low)) * (source.width, source.height) - 0.5
    distortion = np.array(source.distortion or ())
    slopes = cv2.undistortPoints(pixels.reshape(-1, 1, 2), source.matrix, distortion)
    rays = np.dstack([slopes.reshape(pixels.shape), np.ones(pixels.shape[:2])])
    places, depth = camera.project(_ORIGIN, apply(source.base_from_view(np.zeros(3)), rays))
    boxes = np.hstack([places.min(axis=1), places.max(axis=1)]).clip(0, 1)
    seen = (depth > 0).all(axis=1) & (boxes[:, 2:] - boxes[:, :2] >= _LEAST_LEFT).all(axis=1)
    return [Region(regions[i].category, tuple(boxes[i].tolist())) for i in np.flatnonzero(seen)]


_warp = functools.lru_cache(8)(Warp)


def jpeg(frame: CameraFrame) -> bytes:
    """The frame in its `label_camera`. For one thread at a time."""
    return bytes(simplejpeg.encode_jpeg(_warp(label_camera(frame.calibration.lens))(frame), 90))
