"""H.264 and H.265 streams in Annex B form, one picture a message."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from geocog.logs.bag.h264 import Continuity
from geocog.logs.drive import Span
from geocog.scene.errors import Failure, ImageError
from geocog.scene.images import CameraImage

_START_CODE = b"\x00\x00\x01"


@dataclass(frozen=True)
class Codec:
    """The patterns match the first bytes of a NAL unit, whatever its priority or layer."""

    name: str
    picture: bytes
    keyframe: bytes
    parameters: bytes

    def holds(self, unit: bytes, data: bytes) -> bool:
        return re.search(_START_CODE + b"(?:" + unit + b")", data) is not None

    def parameter_sets(self, data: bytes) -> bytes:
        units = (unit for unit in data.split(_START_CODE) if re.match(self.parameters, unit))
        return b"".join(_START_CODE + unit for unit in units)


_CODECS = {
    # A stream without IDR pictures marks its entry points with a recovery point: SEI 6, payload 6.
    r"264|avc": Codec(
        "h264",
        rb"[\x01\x21\x41\x61\x25\x45\x65]",
        rb"[\x25\x45\x65]|\x06\x06",
        rb"[\x27\x47\x67\x28\x48\x68]",
    ),
    r"265|hevc": Codec("hevc", rb"[\x00-\x2b]", rb"[\x20-\x2b]", rb"[\x40-\x45]"),
}


def codec_of(image_format: str) -> Codec | None:
    """From a `format` such as `h264`, or the name of an encoder such as `hevc_nvenc`."""
    return next((c for name, c in _CODECS.items() if re.search(name, image_format.lower())), None)


class Video:
    """Gives one image or one failure for each picture in `span`, in the order of the stamps."""

    def __init__(self, camera: str, codec: Codec, span: Span | None, parameters: bytes) -> None:
        import av  # Slow to import, and most bags hold no video.

        self._camera, self._codec, self._span, self._prefix = camera, codec, span, parameters
        self._context: Any = av.CodecContext.create(codec.name, "r")
        # Threads would hold pictures back.
        self._context.thread_count = 1
        # H.264's decoder flags what it conceals, and if strict it cannot enter an open group.
        self._context.options = {} if codec.name == "h264" else {"err_detect": "explode"}
        self._continuity = Continuity() if codec.name == "h264" else None
        self._pending_ns: list[int] = []
        self._broken, self._entry_ns = True, 0

    def add(self, stamp_ns: int, data: bytes) -> Iterator[CameraImage | Failure]:
        codec = self._codec
        if _START_CODE in data[:4] and not codec.holds(codec.picture, data):
            self._prefix += codec.parameter_sets(data)
            return
        is_keyframe = codec.holds(codec.keyframe, data)
        if self._broken and is_keyframe:
            self._broken, self._entry_ns = False, stamp_ns
        if self._continuity and not self._continuity.follows(self._prefix + data, is_keyframe):
            self._broken = True
        # Pictures that are sent after a keyframe but shown before it build on earlier ones too.
        if self._broken or not data or (stamp_ns < self._entry_ns and not is_keyframe):
            yield self._failure(stamp_ns)
            return
        data, self._prefix = self._prefix + data, b""
        self._pending_ns.append(stamp_ns)
        yield from self._decode(data, stamp_ns)

    def interrupt(self) -> None:
        """A message is lost, and the pictures up to the next keyframe build on it."""
        self._broken = True

    def finish(self) -> Iterator[CameraImage | Failure]:
        yield from self._decode(None, None)
        yield from map(self._failure, self._pending_ns)

    def _failure(self, stamp_ns: int) -> Failure:
        cause = "it, its keyframe or a picture between them is damaged or was not recorded"
        error = ImageError(f"a picture of the {self._camera} video cannot be decoded: {cause}")
        return Failure.of(stamp_ns, error)

    def _decode(self, data: bytes | None, stamp_ns: int | None) -> Iterator[CameraImage | Failure]:
        import av

        packet = None
        if data is not None:
            # The decoder carries this to the picture, however many others it reorders.
            packet = av.Packet(data)
            packet.pts = stamp_ns
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            self._broken = True
            return
        for frame in frames:
            if frame.is_corrupt:
                # Those that are still held back may build on it.
                yield from map(self._failure, self._pending_ns)
                self._broken, self._pending_ns = True, []
            if frame.pts not in self._pending_ns:
                continue
            self._pending_ns.remove(frame.pts)
            yield from (self._failure(lost) for lost in self._pending_ns if lost < frame.pts)
            self._pending_ns = [later for later in self._pending_ns if later >= frame.pts]
            if self._span is None or self._span[0] <= frame.pts < self._span[1]:
                yield CameraImage.from_rgb(
                    frame.pts, self._camera, frame.to_ndarray(format="rgb24")
                )
