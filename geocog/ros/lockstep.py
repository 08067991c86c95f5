"""Feeds real nodes one input at a time, on a private network."""

import contextlib
import dataclasses
import secrets
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from geocog.logs import wire
from geocog.logs.agent_messages import to_reasoning
from geocog.logs.input_messages import to_message, topic_of
from geocog.logs.plan_messages import to_plan
from geocog.ros import graph, interfaces
from geocog.ros.interfaces import LOCKSTEP, ros_class
from geocog.ros.processes import private_network, running
from geocog.scene.errors import Failure, RosError
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.synchroniser import Input
from geocog.scene.views import VirtualCamera

_ANSWER_TIMEOUT_S = 300.0
_OUTPUTS = {"receipt": wire.RECEIPT, "plan": wire.PLAN, "reasoning": wire.REASONING}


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


class _Link:
    """The inputs and outputs of the node that `process` runs, whose full name is `name`."""

    def __init__(
        self,
        ours: tuple[Node, Any],
        process: "subprocess.Popen[bytes]",
        name: str,
        cameras: Sequence[VirtualCamera],
    ) -> None:
        (node, self._executor), self.process, self._name = ours, process, name
        self._publishers = {
            source.topic: node.create_publisher(
                ros_class(source.kind), self._moved(source.topic), LOCKSTEP
            )
            for source in interfaces.inputs(cameras, f"{name}/input")
            if source.kind not in (wire.AGENT_TOKENS, wire.BOOL)
        }
        self._inbox: dict[str, list[bytes]] = {}
        for output, kind in _OUTPUTS.items():
            receive = self._inbox.setdefault(output, []).append
            topic = f"{name}/output/{output}"
            node.create_subscription(
                ros_class(kind), topic, lambda m, r=receive: r(m), LOCKSTEP, raw=True
            )

    def _moved(self, topic: str) -> str:
        return self._name + topic if topic == wire.TF_STATIC else topic

    def next(self, output: str) -> Any:
        deadline, node = time.monotonic() + _ANSWER_TIMEOUT_S, self._name.rpartition("/")[2]
        while not self._inbox[output]:
            if (status := self.process.poll()) is not None:
                raise RosError(f"{node} ended with status {status}; see its log above")
            if time.monotonic() > deadline:
                raise RosError(f"{node} did not answer in {_ANSWER_TIMEOUT_S:.0f} s")
            self._executor.spin_once(timeout_sec=0.1)
        return wire.deserialise(self._inbox[output].pop(0), _OUTPUTS[output])

    def send(self, event: Input) -> list[Any]:
        """The outcomes of the frames that `event` completes, if the node reads it at all."""
        if (publisher := self._publishers.get(topic_of(event, f"{self._name}/input"))) is None:
            return []
        publisher.publish(wire.serialise(to_message(event)))
        return list(self.next("receipt").outcomes)


class Lockstep:
    """A planner node, and before it a perception node if there is one."""

    def __init__(self, links: Sequence[_Link], tracking: bool) -> None:
        self.links, self._tracking = links, tracking
        for link in links:
            link.next("receipt")

    def send(self, event: Input) -> list[Plan | Reasoning | Failure]:
        """Publish, and wait for all that the nodes make of it."""
        first, planner = self.links[0], self.links[-1]
        if planner is not first:
            planner.send(event)
        results: list[Plan | Reasoning | Failure] = []
        for outcome in first.send(event):
            if planner is not first and not outcome.fault_code:
                (outcome,) = planner.next("receipt").outcomes
            if outcome.fault_code:
                stamp_ns = wire.nanoseconds(outcome.stamp) or event.stamp_ns
                results.append(Failure(stamp_ns, outcome.fault_code, outcome.fault))
                continue
            results.append(to_plan(planner.next("plan"), self._tracking))
            if outcome.reasoned:
                results.append(to_reasoning(planner.next("reasoning")))
        return results


@contextlib.contextmanager
def lockstep(
    planner: str,
    arguments: Mapping[str, str],
    parameters: Mapping[str, Any],
    cameras: Sequence[VirtualCamera],
) -> Iterator[Lockstep]:
    """The nodes of a launch with these `arguments`, and `parameters` on top."""
    # Its own namespace as well, global topics included, should the domain be in use on this host.
    namespace = f"/replay_{secrets.token_hex(4)}"
    specs = [
        dataclasses.replace(
            spec,
            parameters={**spec.parameters, **parameters, "lockstep": True},
            remappings=graph.FROM_PERCEPTION
            | {t: f"{namespace}/{spec.name}{t}" for t in (wire.TF_STATIC, interfaces.DIAGNOSTICS)},
        )
        for spec in graph.nodes(planner, {**arguments, "namespace": namespace})
    ]
    with (
        private_network(),
        running(specs) as processes,
        own_node("replay", ["-r", f"__ns:={namespace}"]) as ours,
    ):
        links = [
            _Link(ours, process, f"{namespace}/{spec.name}", cameras if spec is specs[0] else ())
            for spec, process in zip(specs, processes, strict=True)
        ]
        yield Lockstep(links, tracking=planner == "wcog")
