"""Listens to a launch's inputs as its nodes would, and publishes nothing."""

import functools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rclpy.utilities import get_rmw_implementation_identifier

from geocog.logs import wire
from geocog.logs.input_messages import names_rectified, to_events
from geocog.ros import interfaces, wiring
from geocog.ros.graph import NodeSpec
from geocog.ros.interfaces import RELIABLE, Input, ros_class
from geocog.ros.lockstep import Port, own_node
from geocog.safety.checks import Rules
from geocog.scene.errors import Failure, GeocogError
from geocog.scene.observation import Observation
from geocog.scene.synchroniser import Synchroniser
from geocog.scene.vetting import Vetting
from geocog.scene.views import VirtualCamera, Warp

# Whether it is as it should be, or None if it is only worth knowing; and what was found.
Finding = tuple[bool | None, str]
_DISCOVERY_S = 1.0


def middleware() -> str:
    return str(get_rmw_implementation_identifier())


class _Probe:
    def __init__(self, node: Any, cameras: Sequence[VirtualCamera]) -> None:
        self._node, self._cameras = node, cameras
        self._sources = interfaces.inputs(cameras)
        self._synchroniser, self._vetting = Synchroniser(cameras), Vetting(tuple(cameras))
        self._ages_s: dict[str, list[float]] = defaultdict(list)
        self._faults: dict[str, str] = {}
        self._frame: Observation | Failure | None = None
        topics = [
            (s.camera, node.resolve_topic_name(s.topic))
            for s in self._sources
            if s.kind in wire.IMAGES
        ]
        self._rectified = {camera for camera, topic in topics if names_rectified(topic)}
        for source in self._sources:
            take = functools.partial(self._take, source)
            node.create_subscription(
                ros_class(source.kind), source.topic, take, source.qos, raw=True
            )

    def forget(self) -> None:
        self._ages_s.clear()

    def _take(self, source: Input, data: bytes) -> None:
        try:
            for event in to_events(
                data, source.kind, source.camera, source.camera in self._rectified
            ):
                now_ns = self._node.get_clock().now().nanoseconds
                self._ages_s[source.topic].append((now_ns - event.stamp_ns) / 1e9)
                for frame in self._synchroniser.add(event):
                    self._frame = self._vetting(frame) if isinstance(frame, Observation) else frame
        except GeocogError as error:
            self._faults[source.topic] = str(error)

    def findings(self, listened_s: float, rules: Rules) -> Iterator[Finding]:
        node, required = self._node, {c.name for c in self._cameras if c.required}
        yield from ((False, text) for text in wiring.mismatches(node, self._sources))
        needed = [
            s for s in self._sources if s.kind != wire.COMMAND and s.camera in {"", *required}
        ]
        yield from ((False, text) for text in wiring.absences(node, needed))
        others = [source for source in self._sources if source not in needed]
        yield from ((None, text) for text in wiring.absences(node, others))
        most_s = dict.fromkeys(wire.IMAGES, rules.max_plan_age_s) | {
            wire.ODOMETRY: rules.max_odometry_age_s
        }
        for source in self._sources:
            topic = node.resolve_topic_name(source.topic)
            if fault := self._faults.get(source.topic):
                yield False, f"{topic}: {fault}"
            elif source.kind in most_s and (ages_s := self._ages_s[source.topic]):
                age_s = statistics.median(ages_s)
                text = f"{topic}: {len(ages_s) / listened_s:.1f} Hz, {1e3 * age_s:.0f} ms old"
                fresh = abs(age_s) < most_s[source.kind]
                yield fresh, text + "; check its clock, or give use_sim_time:=true" * (not fresh)
        yield self._last_frame()

    def _last_frame(self) -> Finding:
        if not isinstance(frame := self._frame, Observation):
            return (
                False,
                f"no usable frame: {frame.message if frame else 'no set of images passed'}",
            )
        try:
            for camera in (camera for camera in self._cameras if camera.name in frame.cameras):
                Warp(camera)(frame.cameras[camera.name])
        except GeocogError as error:
            return False, str(error)
        text = f"frames have {', '.join(frame.cameras)}, and the command is {frame.command}"
        return not self._vetting.faults, "; ".join([text, *self._vetting.faults])


def probe(
    spec: NodeSpec, cameras: Sequence[VirtualCamera], rules: Rules, listen_s: float
) -> list[Finding]:
    """`spec` is that of the node that reads the cameras."""
    topics = {"__ns": "/" + spec.namespace.strip("/"), **spec.remappings}
    arguments = [word for pair in topics.items() for word in ("-r", ":=".join(pair))]
    arguments += ["-p", "use_sim_time:=true"] * ("use_sim_time" in spec.parameters)
    with own_node("doctor", arguments) as (node, executor):
        port, listener = Port(node, executor, RELIABLE), _Probe(node, cameras)
        port.spin_until(time.monotonic() + _DISCOVERY_S)
        listener.forget()
        port.spin_until(time.monotonic() + listen_s)
        return list(listener.findings(listen_s, rules))
