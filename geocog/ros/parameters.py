"""A schema as a node's parameters. The node must declare its overrides automatically."""

from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor

from geocog.scene.errors import ConfigError
from geocog.scene.schema import S, Schema, validated


def read(node: Any, schema: type[S]) -> S:
    """Its parameters, checked. A group of them refuses a key that it does not know.

    Other names are left alone, because one parameter file serves all nodes of a launch.
    """
    given: dict[str, Any] = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        group, _, key = name.partition(".")
        if group in schema.model_fields:
            given[group] = given.get(group, {}) | {key: parameter.value} if key else parameter.value
    return validated(schema, given, "parameters", ConfigError)


def declare(node: Any, settings: Schema, read_only: bool, prefix: str = "") -> None:
    """With descriptions and ranges. One that may be set takes `2` as well as `2.0`."""
    for key, field in type(settings).model_fields.items():
        name, value = prefix + key, getattr(settings, key)
        if isinstance(value, Schema):
            declare(node, value, read_only, f"{name}.")
            continue
        descriptor = ParameterDescriptor(
            description=field.description or "", read_only=read_only, dynamic_typing=not read_only
        )
        bounds = {
            k: getattr(m, k) for m in field.metadata for k in ("gt", "ge", "le") if hasattr(m, k)
        }
        if "le" in bounds:
            low, high = map(type(value), (bounds.get("ge", bounds.get("gt")), bounds["le"]))
            if isinstance(value, float):
                descriptor.floating_point_range = [
                    FloatingPointRange(from_value=low, to_value=high)
                ]
            else:
                descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        node.declare_parameter(name, value, descriptor, ignore_override=True)
