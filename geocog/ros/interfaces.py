"""The topics of a node, with their types and qualities of service."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from geocog.logs import wire
from geocog.scene.views import VirtualCamera

INPUT, OUTPUT = "~/input", "~/output"
DIAGNOSTICS, CLOCK = "/diagnostics", "/clock"

RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Nothing sent in lock-step may be lost, even before the two sides have found each other.
LOCKSTEP = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def _sensor(depth: int) -> QoSProfile:
    """Best effort, which hears reliable publishers too."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass(frozen=True)
class Input:
    """`stream` names what must keep arriving, on this topic or another of the same name."""

    topic: str
    kind: str
    qos: QoSProfile
    stream: str = ""
    camera: str = ""


def inputs(cameras: Sequence[VirtualCamera], prefix: str = INPUT) -> list[Input]:
    """Without cameras, a node reads what a perception node makes of them."""
    found = [
        Input(wire.TF_STATIC, wire.TRANSFORMS, LATCHED),
        Input(f"{prefix}/odometry", wire.ODOMETRY, _sensor(100), "odometry"),
        Input(f"{prefix}/command", wire.COMMAND, RELIABLE),
    ]
    if not cameras:
        found += [
            Input(f"{prefix}/tokens", wire.AGENT_TOKENS, QoSProfile(depth=1), "agent tokens"),
            Input(f"{prefix}/busy", wire.BOOL, RELIABLE),
        ]
    for view in cameras:
        camera = view.name
        image, stream = f"{prefix}/{camera}/image", f"{camera} image" if view.required else ""
        found += [
            Input(f"{prefix}/{camera}/camera_info", wire.CAMERA_INFO, _sensor(1), camera=camera),
            Input(image, wire.IMAGE, _sensor(1), stream, camera),
            Input(f"{image}/compressed", wire.COMPRESSED_IMAGE, _sensor(1), stream, camera),
        ]
    return found


GUARD_INPUTS = [*inputs(())[:2], Input(f"{INPUT}/plan", wire.PLAN, RELIABLE)]


def ros_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)
