"""NAVSIM's frames, from a log or a synthetic scene, in one form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geocog.scene.ego import Command, Direction, EgoState
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, relative

_COMMANDS: tuple[Direction, ...] = ("left", "straight", "right", "unknown")
_KINDS = (
    "vehicle",
    "pedestrian",
    "bicycle",
    "traffic_cone",
    "barrier",
    "czone_sign",
    "generic_object",
)
_RED = 2


@dataclass(frozen=True, eq=False)
class Frame:
    """`dynamics` is vx, vy, ax, ay. `cameras` are by upper-case name, with a log's keys. `agents`
    are in the vehicle's frame, and None in the private test data.
    """

    stamp_us: int
    pose: Floats
    dynamics: Floats
    command: Sequence[int]
    cameras: Mapping[str, Mapping[str, Any]]
    route: Sequence[str] = ()
    red_lights: frozenset[str] = frozenset()
    agents: Agents | None = None

    @property
    def stamp_ns(self) -> int:
        return self.stamp_us * 1000

    @property
    def order(self) -> Command:
        return Command(self.stamp_ns, _COMMANDS[int(np.argmax(self.command))])


def ego_states(frames: Sequence[Frame]) -> list[EgoState]:
    """NAVSIM has no yaw rate: it comes from the frame before."""
    states: list[EgoState] = []
    for before, frame in zip([frames[0], *frames], frames, strict=False):
        gap_s = (frame.stamp_ns - before.stamp_ns) / SECOND_NS or math.inf
        (x, y, heading), turn = frame.pose.tolist(), relative(before.pose, frame.pose)[2]
        forward, left = frame.dynamics[:2].tolist()
        states.append(EgoState(frame.stamp_ns, x, y, heading, 0.0, forward, left, turn / gap_s))
    return states


def _agents(tokens: Any, names: Any, boxes: Any, velocities: Any) -> Agents:
    boxes, velocities = (
        np.array(boxes, float).reshape(-1, 7),
        np.array(velocities, float).reshape(-1, 3),
    )
    return Agents(
        tuple(map(str, tokens)),
        tuple(map(str, names)),
        boxes,
        velocities[:, :2],
        np.ones(len(boxes)),
    )


def _common(raw: Mapping[str, Any]) -> tuple[list[str], frozenset[str]]:
    red = frozenset(str(connector) for connector, is_red in raw["traffic_lights"] if is_red)
    return list(map(str, raw["roadblock_ids"])), red


def logged_frame(raw: Mapping[str, Any]) -> Frame:
    w, x, y, z = np.divide(raw["ego2global_rotation"], np.linalg.norm(raw["ego2global_rotation"]))
    # The minus is pyquaternion's, and the official scores depend on it.
    heading = math.atan2(2 * (w * z - x * y), 1 - 2 * (y * y + z * z))
    keys = "track_tokens", "gt_names", "gt_boxes", "gt_velocity_3d"
    return Frame(
        int(raw["timestamp"]),
        np.array([*raw["ego2global_translation"][:2], heading], float),
        np.array(raw["ego_dynamic_state"], np.float32).astype(float),
        raw["driving_command"],
        raw["cams"],
        *_common(raw),
        _agents(*(raw["anns"][key] for key in keys)) if raw.get("anns") else None,
    )


def synthetic_frame(raw: Mapping[str, Any]) -> Frame:
    status, labels = raw["ego_status"], raw.get("annotations")
    keys = "track_tokens", "names", "boxes", "velocity_3d"
    return Frame(
        int(raw["timestamp"]),
        np.array(status["ego_pose"], float),
        np.array([*status["ego_velocity"], *status["ego_acceleration"]], float),
        status["driving_command"],
        {name.upper(): entry for name, entry in raw["camera_dict"].items() if entry},
        *_common(raw),
        _agents(*(labels[key] for key in keys)) if labels else None,
    )


def synthetic_future(scene: Mapping[str, Any]) -> list[tuple[Agents, frozenset[str]]]:
    """The agents, in the world frame, and red lights that follow a synthetic scene's frames."""
    future = []
    steps = (
        scene.get("extended_detections_tracks") or [],
        scene.get("extended_traffic_light_data") or [],
    )
    for tracks, lights in zip(*steps, strict=True):
        things, boxes, velocities = tracks.tracked_objects.tracked_objects, [], []
        for thing in things:
            box, velocity = thing._box, getattr(thing, "_velocity", None)
            centre = box._center
            boxes.append(
                [centre.x, centre.y, 0, box._length, box._width, box._height, centre.heading]
            )
            velocities.append([velocity._x, velocity._y, 0] if velocity else [0, 0, 0])
        tokens = [thing._metadata.track_token for thing in things]
        kinds = [_KINDS[thing._tracked_object_type.arguments[0]] for thing in things]
        red = (s.lane_connector_id for s in lights.traffic_lights if s.status.arguments[0] == _RED)
        future.append((_agents(tokens, kinds, boxes, velocities), frozenset(map(str, red))))
    return future
