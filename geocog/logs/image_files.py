"""Drives whose images are files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from geocog.logs.drive import ALWAYS, Drive, Span
from geocog.scene.ego import BASE_FRAME
from geocog.scene.errors import Failure, ImageError
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.poses import Floats
from geocog.scene.rig import Lens, Mount


def calibration(
    stamp_ns: int,
    camera: str,
    size_px: Sequence[int],
    matrix: Floats,
    base_from_camera: Floats,
    distortion: Sequence[float] = (),
) -> tuple[Mount, Lens]:
    (fx, _, cx), (_, fy, cy), _ = np.asarray(matrix, float).tolist()
    frame, bent = (
        f"camera_{camera}_optical",
        tuple(map(float, distortion)) if any(distortion) else (),
    )
    lens = Lens(stamp_ns, camera, frame, size_px[0], size_px[1], (fx, fy), (cx, cy), bent)
    return Mount(stamp_ns, BASE_FRAME, frame, base_from_camera), lens


class FileDrive(Drive):
    """Many copies of a dataset hold the other cameras in part, or not at all. So of the files that
    are missing, only the front camera's count as failures.
    """

    def __init__(self, name: str, files: Sequence[tuple[int, str, Path]]) -> None:
        """`files` holds each image's stamp, camera and path."""
        self.name = name
        self._files = sorted(entry for entry in files if entry[1] == FRONT or entry[2].exists())
        self.frames = dict(Counter(camera for _, camera, _ in self._files))

    def images(
        self, cameras: Sequence[str], span: Span | None = None
    ) -> Iterator[CameraImage | Failure]:
        start_ns, end_ns = span or ALWAYS
        for stamp_ns, camera, path in self._files:
            if camera in cameras and start_ns <= stamp_ns < end_ns:
                try:
                    yield CameraImage(stamp_ns, camera, np.fromfile(path, np.uint8))
                except OSError as error:
                    yield Failure.of(stamp_ns, ImageError(f"cannot read {path}: {error.strerror}"))
