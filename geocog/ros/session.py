"""One active period of a node. Callbacks only unpack and queue; a worker decodes and infers."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from rclpy.clock import Clock, ClockType

from geocog.logs import wire
from geocog.logs.agent_messages import reasoning_message
from geocog.logs.input_messages import names_rectified, to_events
from geocog.planners.base import Thought
from geocog.ros import interfaces
from geocog.ros.health import ERROR, Health
from geocog.ros.interfaces import LOCKSTEP, OUTPUT, RELIABLE, Input, ros_class
from geocog.ros.jobs import Job, Settings
from geocog.ros.worker import NewestOnly
from geocog.scene.errors import Failure, GeocogError, InferenceError
from geocog.scene.observation import Observation
from geocog.scene.synchroniser import Synchroniser

Frames = Sequence[Observation | Failure]


def _failure(stamp_ns: int, error: Exception) -> Failure:
    ours = error if isinstance(error, GeocogError) else InferenceError(repr(error))
    return Failure.of(stamp_ns, ours)


class Session:
    def __init__(self, node: Any, job: Job, settings: Settings) -> None:
        self._node, self._job, self._lockstep = node, job, settings["lockstep"]
        cameras = job.model.cameras
        sources = interfaces.inputs(() if job.takes_tokens else cameras)
        streams, self._rectified = defaultdict(list), defaultdict[str, bool](bool)
        for source in sources:
            topic = node.resolve_topic_name(source.topic)
            if source.stream:
                streams[source.stream].append(topic)
            if source.kind in wire.IMAGES:
                named = settings["image_geometry"] == "auto" and names_rectified(topic)
                self._rectified[source.camera] |= named or settings["image_geometry"] == "rectified"
        self._health = Health(streams, settings["input_timeout_s"], [c.name for c in cameras])
        self._synchroniser = Synchroniser(cameras)
        self._logged_code, self._closing = "", False

        qos = LOCKSTEP if self._lockstep else RELIABLE
        outputs = job.outputs | ({"receipt": wire.RECEIPT} if self._lockstep else {})
        self._publishers = {
            name: node.create_publisher(ros_class(kind), f"{OUTPUT}/{name}", qos)
            for name, kind in outputs.items()
        }
        diagnostics = ros_class(wire.DIAGNOSTICS), interfaces.DIAGNOSTICS, RELIABLE
        self._publishers["diagnostics"] = node.create_publisher(*diagnostics)
        self._worker, self._thinker = NewestOnly(self._work), ThreadPoolExecutor(1, "reasoning")
        self._perception_idle = threading.Event()
        self._perception_idle.set()
        self._subscriptions = [
            # Raw, because rclpy's own unpacking of an image costs more than its transport.
            node.create_subscription(
                ros_class(source.kind),
                source.topic,
                self._receiver(source),
                LOCKSTEP if self._lockstep else source.qos,
                raw=True,
            )
            for source in sources
        ]
        # Steady time, so that a stopped /clock does not silence diagnostics.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(0.5, self._report, clock=steady)
        self._acknowledge([])

    def close(self) -> None:
        self._closing = True
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._worker.stop()
        self._perception_idle.set()
        self._thinker.shutdown()
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _receiver(self, source: Input) -> Callable[[bytes], None]:
        def note_busy(data: bytes) -> None:
            idle = self._perception_idle
            (idle.clear if wire.deserialise(data, wire.BOOL).data else idle.set)()

        def receive(data: bytes) -> None:
            self._health.heard(source.stream)
            frames: Frames
            try:
                events = to_events(data, source.kind, source.camera, self._rectified[source.camera])
                frames = [frame for event in events for frame in self._synchroniser.add(event)]
            except GeocogError as error:
                frames = [Failure.of(0, error)]
            if not any(isinstance(frame, Observation) for frame in frames):
                self._acknowledge([self._handle(frame) for frame in frames])
            else:
                self._worker.offer(frames if self._lockstep else frames[-1:])

        return note_busy if source.kind == wire.BOOL else receive

    def _work(self, frames: Frames) -> None:
        self._publish("busy", wire.make(wire.BOOL)(True))
        outcomes = [self._handle(frame) for frame in frames]
        self._publish("busy", wire.make(wire.BOOL)(False))
        self._acknowledge(outcomes)
        self._report()

    def _handle(self, frame: Observation | Failure) -> Any:
        stamp, outcome = wire.header(frame.stamp_ns, "").stamp, wire.make("geocog_ros/Outcome")
        if isinstance(frame, Observation):
            try:
                result = self._job.run(frame)
            except Exception as error:  # The node must outlive any one frame.
                frame = _failure(frame.stamp_ns, error)
            else:
                for output in result.messages.items():
                    self._publish(*output)
                self._health.succeeded(result)
                if (thought := self._job.thought()) and not self._lockstep:
                    self._thinker.submit(self._think, thought, self._give_way)
                now = bool(thought and self._lockstep and self._think(thought, lambda: None))
                return outcome(stamp, "", "", now)
        self._health.failed(frame)
        return outcome(stamp, frame.code, frame.message, False)

    def _give_way(self) -> None:
        """Reasoning goes on only while no frame is being perceived or planned."""
        self._perception_idle.wait()
        self._worker.idle.wait()
        if self._closing:
            raise CancelledError

    def _think(self, thought: Thought, pause: Callable[[], object]) -> bool:
        try:
            self._publish("reasoning", reasoning_message(thought(pause)))
        except CancelledError:
            return False
        except Exception as error:  # A thread pool would keep it to itself.
            self._health.failed(_failure(0, error))
            return False
        return True

    def _publish(self, name: str, message: Any) -> None:
        if name in self._publishers and self._node.context.ok():
            self._publishers[name].publish(wire.serialise(message))

    def _acknowledge(self, outcomes: list[Any]) -> None:
        self._publish("receipt", wire.make(wire.RECEIPT)(outcomes))

    def _report(self) -> None:
        node, model = self._node, self._job.model
        facts = {
            "bundle": model.bundle_id,
            "backend": model.backend,
            "frames_skipped": self._worker.skipped,
            "images_unmatched": self._synchroniser.dropped,
        }
        name, now_ns = node.get_fully_qualified_name(), node.get_clock().now().nanoseconds
        self._publish("diagnostics", self._health.message(name, now_ns, facts))
        level, code, text = self._health.status()
        # In lock-step the other side has the receipts, and sets the pace.
        if level == ERROR and code != self._logged_code and not self._lockstep:
            node.get_logger().error(text)
        self._logged_code = code
