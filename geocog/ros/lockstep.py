"""Feeds a real planner node one input at a time, on a private network."""

import contextlib
import dataclasses
import secrets
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from geocog.logs import wire
from geocog.logs.drive import Failure
from geocog.logs.input_messages import to_message, topic_of
from geocog.logs.plan_messages import to_plan
from geocog.ros import graph, interfaces
from geocog.ros.interfaces import LOCKSTEP, RELIABLE, ros_class
from geocog.ros.processes import private_network, running
from geocog.scene.errors import RosError
from geocog.scene.plan import Plan
from geocog.scene.synchroniser import Event

_ANSWER_TIMEOUT_S = 300.0


@contextlib.contextmanager
def own_node(name: str, arguments: Sequence[str] = ()) -> Iterator[tuple[Node, Any]]:
    """A node and its executor, in a context of their own."""
    context = rclpy.Context()
    context.init(["", "--ros-args", *arguments], initialize_logging=False)
    node = Node(name, context=context, enable_rosout=False, start_parameter_services=False)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    try:
        yield node, executor
    finally:
        executor.shutdown()
        node.destroy_node()
        context.try_shutdown()


class Lockstep:
    """`prefix` is the full name of the node under `process`."""

    def __init__(
        self,
        node: Node,
        executor: Any,
        process: "subprocess.Popen[bytes]",
        prefix: str,
        cameras: Sequence[str],
    ) -> None:
        self.process, self._executor, self._prefix = process, executor, f"{prefix}/input"
        self._publishers = {
            source.topic: node.create_publisher(ros_class(source.kind), source.topic, LOCKSTEP)
            for source in interfaces.inputs(cameras, self._prefix)
        }
        self._inbox: dict[str, list[bytes]] = {wire.RECEIPT: [], wire.PLAN: []}
        for name, kind, qos in (("receipt", wire.RECEIPT, LOCKSTEP), ("plan", wire.PLAN, RELIABLE)):
            topic, receive = f"{prefix}/output/{name}", self._inbox[kind].append
            node.create_subscription(
                ros_class(kind), topic, lambda m, r=receive: r(m), qos, raw=True
            )
        self._next(wire.RECEIPT)

    def _next(self, kind: str) -> Any:
        deadline = time.monotonic() + _ANSWER_TIMEOUT_S
        while not self._inbox[kind]:
            if (status := self.process.poll()) is not None:
                raise RosError(f"the planner node ended with status {status}; see its log above")
            if time.monotonic() > deadline:
                raise RosError(f"the planner node did not answer in {_ANSWER_TIMEOUT_S:.0f} s")
            self._executor.spin_once(timeout_sec=0.1)
        return wire.deserialise(self._inbox[kind].pop(0), kind)

    def send(self, event: Event) -> Plan | Failure | None:
        """Publish, and wait for what the node makes of it. A plan's latency gains `round_trip`."""
        started = time.perf_counter()
        self._publishers[topic_of(event, self._prefix)].publish(wire.serialise(to_message(event)))
        receipt = self._next(wire.RECEIPT)
        if receipt.fault_code:
            return Failure(event.stamp_ns, receipt.fault_code, receipt.fault)
        if not receipt.planned:
            return None
        plan = to_plan(self._next(wire.PLAN))
        round_trip = {"round_trip": 1e3 * (time.perf_counter() - started)}
        return dataclasses.replace(plan, latency_ms={**plan.latency_ms, **round_trip})


@contextlib.contextmanager
def lockstep(planner: str, bundle: str, backend: str, cameras: Sequence[str]) -> Iterator[Lockstep]:
    # Its own namespace as well, global topics included, should the domain be in use on this host.
    namespace = f"/replay_{secrets.token_hex(4)}"
    moved = {topic: namespace + topic for topic in (wire.TF_STATIC, interfaces.DIAGNOSTICS)}
    (spec,) = graph.nodes(planner, {"bundle": bundle, "backend": backend, "namespace": namespace})
    spec = dataclasses.replace(
        spec, parameters=spec.parameters | {"lockstep": True}, remappings=moved
    )
    remapping = ["-r", f"{wire.TF_STATIC}:={moved[wire.TF_STATIC]}", "-r", f"__ns:={namespace}"]
    with private_network(), running([spec]) as (process,), own_node("replay", remapping) as ours:
        yield Lockstep(*ours, process, f"{namespace}/{spec.name}", cameras)
