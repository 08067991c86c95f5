"""Camera images, held as they arrived and decoded only when a planner uses them."""

import io
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import PIL.Image

from geocog.scene.errors import ImageError
from geocog.scene.poses import Pixels

COMPRESSED = "compressed"
MAX_PIXELS = 64_000_000


@dataclass(frozen=True, eq=False)
class CameraImage:
    """`encoding` is a `sensor_msgs/Image` encoding, or `COMPRESSED` for JPEG and PNG bytes.

    `mosaic` is the 8-bit Bayer encoding of a compressed image whose grey levels are a sensor's.
    """

    stamp_ns: int
    camera: str
    data: Pixels
    encoding: str = COMPRESSED
    width: int = 0
    height: int = 0
    step: int = 0
    big_endian: bool = False
    mosaic: str = ""

    @classmethod
    def from_rgb(cls, stamp_ns: int, camera: str, rgb: Pixels) -> "CameraImage":
        height, width, _ = rgb.shape
        return cls(stamp_ns, camera, rgb.ravel(), "rgb8", width, height, 3 * width)

    @property
    def is_jpeg(self) -> bool:
        return self.encoding == COMPRESSED and self.data[:2].tobytes() == b"\xff\xd8"

    def decode(self, reduction: int = 1) -> tuple[Pixels, tuple[int, int]]:
        """RGB `[h, w, 3]` and the full width and height. A JPEG comes `reduction` times smaller."""
        try:
            if self.encoding != COMPRESSED:
                rgb = self._decode_raw()
            elif self.is_jpeg and not self.mosaic:
                return self._decode_jpeg(reduction)
            else:
                rgb = self._demosaic(
                    self._decode_jpeg(1)[0] if self.is_jpeg else self._decode_png()
                )
        except cv2.error:
            raise ImageError(
                f"the {self.camera} image has a size that its encoding rules out"
            ) from None
        except (ValueError, OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            raise ImageError(f"the {self.camera} image is corrupt: {error}") from None
        return rgb, (rgb.shape[1], rgb.shape[0])

    def _check_size(self, width: int, height: int) -> None:
        if not 0 < width * height <= MAX_PIXELS:
            raise ImageError(
                f"the {self.camera} image is {width}x{height}; "
                f"an image must have between 1 and {MAX_PIXELS:,} pixels"
            )

    def _decode_jpeg(self, reduction: int) -> tuple[Pixels, tuple[int, int]]:
        import simplejpeg  # Strict, where OpenCV and Pillow paint damaged data grey.

        height, width, *_ = simplejpeg.decode_jpeg_header(self.data)
        self._check_size(width, height)
        least = {"min_height": -(-height // reduction), "min_width": -(-width // reduction)}
        return simplejpeg.decode_jpeg(self.data, **least), (width, height)

    def _demosaic(self, rgb: Pixels) -> Pixels:
        # Some drivers name the sensor's encoding although they have made colours of it.
        if not self.mosaic or (rgb[..., 0] != rgb[..., 2]).any():
            return rgb
        height, width, _ = rgb.shape
        layout = self.mosaic, width, height, width
        return CameraImage(self.stamp_ns, self.camera, rgb[..., 0].ravel(), *layout)._decode_raw()

    def _decode_png(self) -> Pixels:
        try:
            image = PIL.Image.open(io.BytesIO(self.data.tobytes()), formats=["PNG"])
        except PIL.UnidentifiedImageError:
            raise ValueError("it is neither JPEG nor PNG") from None
        self._check_size(*image.size)
        if image.mode == "I;16":  # Pillow would clip 16 bits to 8, not scale them.
            return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
        return np.asarray(image.convert("RGB"))

    def _decode_raw(self) -> Pixels:
        from rosbags.image import image as bridge

        self._check_size(self.width, self.height)
        if self.encoding not in bridge.ENCODINGMAP or self.encoding.startswith("nv"):
            raise ImageError(f"encoding {self.encoding!r} is not supported; publish rgb8 or bgr8")
        bits, _, _, channels = bridge.to_cvtype(self.encoding)
        row = self.width * channels * bits // 8
        if self.step < row or self.data.size != self.step * self.height:
            raise ValueError(
                f"{self.data.size} bytes in rows of {self.step} "
                f"are not {self.width}x{self.height} {self.encoding}"
            )
        # The bridge assumes rows without padding.
        packed = np.ascontiguousarray(self.data.reshape(self.height, self.step)[:, :row])
        message: Any = SimpleNamespace(
            **vars(self) | {"data": packed, "is_bigendian": self.big_endian}
        )
        return np.asarray(bridge.image_to_cvimage(message, "rgb8"), np.uint8)
