"""The base of nodes that have no lifecycle, and whose parameters are a schema."""

from collections.abc import Callable
from typing import Any

import rclpy
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import QoSProfile

from geocog.logs import wire
from geocog.ros.interfaces import ros_class
from geocog.scene.errors import ConfigError
from geocog.scene.schema import S, Schema, validated


class PlainNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)

    def configured(self, schema: type[S]) -> S:
        """Its parameters, checked. A group of them refuses a key that it does not know.

        Other names are left alone, because one parameter file serves all nodes of a launch.
        """
        given: dict[str, Any] = {}
        for name, parameter in self.get_parameters_by_prefix("").items():
            group, _, key = name.partition(".")
            if group in schema.model_fields:
                given[group] = (
                    given.get(group, {}) | {key: parameter.value} if key else parameter.value
                )
                self.undeclare_parameter(name)
        settings = validated(schema, given, "parameters", ConfigError)
        self._describe(settings, "")
        return settings

    def _describe(self, settings: Schema, prefix: str) -> None:
        for name, field in type(settings).model_fields.items():
            if isinstance(value := getattr(settings, name), Schema):
                self._describe(value, f"{name}.")
                continue
            descriptor = ParameterDescriptor(description=field.description or "", read_only=True)
            bounds = {
                k: getattr(m, k)
                for m in field.metadata
                for k in ("gt", "ge", "le")
                if hasattr(m, k)
            }
            if "le" in bounds:
                low, high = (
                    type(value)(bounds.get("ge", bounds.get("gt"))),
                    type(value)(bounds["le"]),
                )
                if isinstance(value, float):
                    descriptor.floating_point_range = [
                        FloatingPointRange(from_value=low, to_value=high)
                    ]
                else:
                    descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
            self.declare_parameter(prefix + name, value, descriptor, ignore_override=True)

    def listen(self, topic: str, kind: str, qos: QoSProfile, take: Callable[[bytes], None]) -> None:
        self.create_subscription(ros_class(kind), topic, take, qos, raw=True)

    def outlet(self, topic: str, kind: str, qos: QoSProfile) -> Callable[[Any], None]:
        publisher = self.create_publisher(ros_class(kind), topic, qos)
        return lambda message: publisher.publish(wire.serialise(message))

    def run(self) -> int | None:
        rclpy.spin(self)
        return None

    def close(self) -> None:
        self.destroy_node()
