"""The base of nodes that have no lifecycle, and whose parameters are a schema."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile

from geocog.logs import wire
from geocog.ros import parameters
from geocog.ros.interfaces import ros_class
from geocog.scene.errors import GeocogError
from geocog.scene.schema import S


class PlainNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)

    def configured(self, schema: type[S]) -> S:
        settings = parameters.read(self, schema)
        parameters.declare(self, settings, read_only=True)
        return settings

    def listen(self, topic: str, kind: str, qos: QoSProfile, take: Callable[[bytes], None]) -> Any:
        return self.create_subscription(ros_class(kind), topic, take, qos, raw=True)

    def outlet(self, topic: str, kind: str, qos: QoSProfile) -> Callable[[Any], None]:
        publisher = self.create_publisher(ros_class(kind), topic, qos)
        return lambda message: publisher.publish(wire.serialise(message))

    @contextlib.contextmanager
    def logged(self) -> Iterator[None]:
        """For a callback, so that one bad message does not end the node."""
        try:
            yield
        except GeocogError as error:
            self.get_logger().error(str(error), throttle_duration_sec=5.0)

    def run(self) -> int | None:
        rclpy.spin(self)
        return None

    def close(self) -> None:
        self.destroy_node()
