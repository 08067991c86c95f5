"""What the ROS graph tells of why a topic is silent."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rclpy.qos import QoSCompatibility, QoSProfile, qos_check_compatible

from geocog.logs import wire
from geocog.ros.interfaces import Input

# The types of input whose absence can cause each diagnostic code.
_SUSPECTS: dict[str, Collection[str]] = {
    "missing_input": (wire.ODOMETRY, *wire.IMAGES, wire.AGENT_TOKENS),
    "missing_camera": (*wire.IMAGES, wire.CAMERA_INFO),
    "bad_calibration": (wire.CAMERA_INFO, wire.TRANSFORMS),
    "bad_command": (wire.COMMAND,),
    "no_odometry": (wire.ODOMETRY,),
    "no_route": (wire.ODOMETRY, wire.PATH, wire.LANELET_ROUTE, wire.LANELET_MAP),
    "no_plan": (wire.PLAN,),
    "waiting": (wire.PLAN,),
}
_MOST_NAMED = 3


def _clash(
    topic: str, other: Any, kind: str, offered: QoSProfile, asked: QoSProfile
) -> Iterator[str]:
    verdict, reason = qos_check_compatible(offered, asked)
    if other.topic_type != kind:
        yield f"{other.node_name} has {other.topic_type} on {topic}, where {kind} is needed"
    elif verdict == QoSCompatibility.ERROR:
        cause = reason.split(";")[0].removeprefix("ERROR: ")
        yield f"QoS mismatch with {other.node_name} on {topic}: {cause}"


def mismatches(node: Any, sources: Sequence[Input]) -> Iterator[str]:
    """The publishers that a node cannot hear."""
    for source in sources:
        topic = node.resolve_topic_name(source.topic)
        for other in node.get_publishers_info_by_topic(topic):
            yield from _clash(topic, other, source.kind, other.qos_profile, source.qos)


def rivals(node: Any, output: str, kind: str, qos: QoSProfile) -> Iterator[str]:
    """The subscribers that cannot hear an output, and other nodes that publish on it."""
    topic = node.resolve_topic_name(output)
    for other in node.get_subscriptions_info_by_topic(topic):
        yield from _clash(topic, other, kind, qos, other.qos_profile)
    for other in node.get_publishers_info_by_topic(topic):
        if (other.node_namespace, other.node_name) != (node.get_namespace(), node.get_name()):
            yield f"{other.node_name} publishes on {topic} too; turn it off"


def absences(node: Any, sources: Sequence[Input]) -> Iterator[str]:
    """The inputs that nothing publishes, each with the topics that may have been meant."""
    ways: dict[str, dict[str, str]] = defaultdict(dict)
    for source in sources:
        role = source.topic.removesuffix("/compressed")
        ways[role][node.resolve_topic_name(source.topic)] = source.kind
    for kinds in ways.values():
        if not any(map(node.count_publishers, kinds)):
            others = [
                topic
                for topic, types in sorted(node.get_topic_names_and_types())
                if set(types) & set(kinds.values()) and node.count_publishers(topic)
            ]
            # Of an image's two topics, a launch remaps one and leaves the other under the node.
            topic = min(kinds, key=lambda name: "/input/" in name)
            meant = f", but there is {', '.join(others[: 2 * _MOST_NAMED])}" if others else ""
            yield f"nothing publishes {topic}{meant}"


def explain(node: Any, sources: Sequence[Input], code: str) -> list[str]:
    """Mismatches at any time, and the absences that may be behind `code`."""
    suspects = [source for source in sources if source.kind in _SUSPECTS.get(code, ())]
    return [*mismatches(node, sources), *absences(node, suspects)][:_MOST_NAMED]
