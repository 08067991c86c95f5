"""Finds live images that arrive on time, and yet do not show the road."""

import dataclasses
import math
import zlib

import cv2
import numpy as np

from geocog.scene.ego import EgoState
from geocog.scene.errors import CalibrationError, ImageError
from geocog.scene.observation import CameraFrame, Observation
from geocog.scene.views import VirtualCamera

_FROZEN_M = 1.0
_LEAST_CONTRAST = 8
_THUMBNAIL_PX = (32, 18)


class Vetting:
    """`faults` tells why cameras of the last frame were left out."""

    def __init__(self, cameras: tuple[VirtualCamera, ...]) -> None:
        self.faults: list[str] = []
        self._required = {camera.name for camera in cameras if camera.required}
        self._first_seen: dict[str, tuple[int, EgoState]] = {}

    def __call__(self, observation: Observation) -> Observation:
        """Without its faulty cameras. Raises if one of them is required."""
        kept, self.faults = {}, []
        for name, frame in observation.cameras.items():
            try:
                _check_contrast(frame)
                self._check_change(frame, observation.ego)
            except (ImageError, CalibrationError) as error:
                if name in self._required:
                    raise
                self.faults.append(str(error))
            else:
                kept[name] = frame
        return dataclasses.replace(observation, cameras=kept)

    def _check_change(self, frame: CameraFrame, ego: EgoState) -> None:
        """By distance, not time: a still scene may repeat, and a stop must not clear the fault."""
        name, digest = frame.image.camera, zlib.crc32(np.ascontiguousarray(frame.image.data).data)
        last, first = self._first_seen.get(name, (None, ego))
        if digest != last:
            self._first_seen[name] = digest, ego
        elif (moved_m := math.dist(first.row[:2], ego.row[:2])) > _FROZEN_M:
            raise ImageError(
                f"the {name} camera is frozen: its image is the same after {moved_m:.0f} m; "
                "restart its driver"
            )


def _check_contrast(frame: CameraFrame) -> None:
    rgb = frame.decode(8)
    stride = max(rgb.shape[1] // (4 * _THUMBNAIL_PX[0]), 1)
    # Averaging takes out the noise of a sensor that sees nothing.
    thumbnail = cv2.resize(rgb[::stride, ::stride], _THUMBNAIL_PX, interpolation=cv2.INTER_AREA)
    if np.ptp(thumbnail.reshape(-1, 3), axis=0).max() < _LEAST_CONTRAST:
        what = "black" if thumbnail.max() < 4 * _LEAST_CONTRAST else "all one colour"
        raise ImageError(f"the {frame.image.camera} image is {what}; check its lens and exposure")
