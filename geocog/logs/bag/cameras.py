"""The images of a bag's cameras, over all of it or a span."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from geocog.logs import wire
from geocog.logs.bag.container import Bag
from geocog.logs.bag.decoding import shape_of
from geocog.logs.bag.seeking import readable, recorded_span
from geocog.logs.bag.video import Codec, Video, codec_of
from geocog.logs.drive import Span
from geocog.logs.input_messages import to_image
from geocog.scene.errors import Failure, MessageError
from geocog.scene.images import CameraImage
from geocog.scene.poses import SECOND_NS


def _codec(message: Any) -> Codec | None:
    return codec_of(getattr(message, "format", ""))


class _Camera:
    """One pass over a camera's messages, from `start_ns` to `stop_ns` of recording."""

    def __init__(self, bag: Bag, topic: str, name: str, span: Span | None) -> None:
        self._bag, self._topic, self._name = bag, topic, name
        self.start_ns, self.stop_ns = recorded_span(bag, topic, span) if span else (0, 2**63)
        self._video: Video | None = None
        self._delay_ns = 0
        for recorded_ns, first in itertools.islice(readable(bag, topic, self.start_ns), 1):
            self._delay_ns = recorded_ns - wire.nanoseconds(first.header.stamp)
            if codec := _codec(first):
                self._video = Video(name, codec, span, self._rewind(codec) if span else b"")

    def _rewind(self, codec: Codec) -> bytes:
        """Start two keyframes back: after one that is no IDR, not every picture is whole at once.

        Returns the first parameter sets, which some encoders send only once.
        """
        step_ns, keys_ns = SECOND_NS, list[int]()
        while len(keys_ns) < 2 and self.start_ns > self._bag.extent_ns[0]:
            earlier = readable(self._bag, self._topic, self.start_ns - step_ns, self.start_ns)
            keys_ns[:0] = [ns for ns, m in earlier if codec.holds(codec.keyframe, m.data.tobytes())]
            self.start_ns, step_ns = self.start_ns - step_ns, 2 * step_ns
        if len(keys_ns) >= 2:
            self.start_ns = keys_ns[-2]
        parameters = b""
        for _, message in readable(self._bag, self._topic, stop_ns=self.start_ns):
            parameters += codec.parameter_sets(data := message.data.tobytes())
            if codec.holds(codec.keyframe, data):
                break
        return parameters

    def add(self, recorded_ns: int, data: bytes) -> Iterator[CameraImage | Failure]:
        if not self.start_ns <= recorded_ns < self.stop_ns:
            return
        try:
            message = self._bag.decode(self._topic, recorded_ns, data)
        except MessageError as error:
            if self._video:
                self._video.interrupt()
            # Its stamp is lost, and spans and reports go by the cameras' clock.
            yield Failure.of(recorded_ns - self._delay_ns, error)
            return
        image = to_image(message, shape_of(self._bag.kinds[self._topic]), self._name)
        self._delay_ns = recorded_ns - image.stamp_ns
        yield from self._video.add(image.stamp_ns, image.data.tobytes()) if self._video else [image]

    def finish(self) -> Iterator[CameraImage | Failure]:
        if self._video:
            yield from self._video.finish()


def read_images(
    bag: Bag, topics: Mapping[str, str], span: Span | None
) -> Iterator[CameraImage | Failure]:
    """`topics` is by camera name."""
    cameras = [(topic, _Camera(bag, topic, name, span)) for name, topic in topics.items()]
    start_ns = min((camera.start_ns for _, camera in cameras), default=0)
    stop_ns = max((camera.stop_ns for _, camera in cameras), default=0)
    read = (
        image
        for topic, recorded_ns, data in bag.messages(set(topics.values()), start_ns, stop_ns)
        for own, camera in cameras
        if own == topic
        for image in camera.add(recorded_ns, data)
    )
    for image in itertools.chain(read, *(camera.finish() for _, camera in cameras)):
        if span is None or span[0] <= image.stamp_ns < span[1]:
            yield image
