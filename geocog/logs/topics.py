"""Decides which of a bag's topics a planner reads."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from geocog.logs import wire
from geocog.scene.errors import DriveError
from geocog.scene.observation import FRONT

TRACKED_OBJECTS = "autoware_perception_msgs/msg/TrackedObjects"
SCENE_UPDATE = "foxglove.SceneUpdate"
# A perception node's boxes have the same type, and are labels only if the user says so.
LABELS = "/labels"
POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
GIVE_CALIBRATION = "describe the camera with --calibration FILE"

# Autoware publishes several topics of each type, and these are its results.
_USUAL = {
    "odometry": "/localization/kinematic_state",
    "objects": "/perception/object_recognition/tracking/objects",
}
_USUAL_ROUTES = ("/planning/route", "/planning/mission_planning/route")
_TRANSPORT = re.compile(r"/(compressed|compressed_?video|ffmpeg|foxglove|h26[45])$")
_NOT_THE_VEHICLE = {"goal", "initialpose", "initial", "target", "checkpoint", "setpoint"}
_SIDES = {"front": "front", "back": "back", "rear": "back", "left": "left", "right": "right"}


@dataclass(frozen=True)
class Topics:
    """`images` and `infos` are by camera name. `odometry` may also be poses or transforms."""

    images: dict[str, str]
    infos: dict[str, str]
    odometry: str
    command: str | None
    objects: str | None
    route: str | None = None

    def roles(self) -> dict[str, str]:
        infos = {f"{camera}_info": topic for camera, topic in self.infos.items()}
        others = {"odometry": self.odometry, "command": self.command, "objects": self.objects}
        others["route"] = self.route
        return self.images | infos | {role: topic for role, topic in others.items() if topic}


def _words(topic: str) -> list[str]:
    return re.split(r"[^a-z]+", topic.lower())


def _namespace(image_topic: str) -> str:
    return _TRANSPORT.sub("", image_topic).rpartition("/")[0]


def _ask(role: str, candidates: Sequence[str]) -> DriveError:
    return DriveError(
        f"the {role} topic could be any of {', '.join(sorted(candidates))}; "
        f"choose with --topic {role}=NAME"
    )


def _cameras(topics: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Topics that differ only in processing show one camera: the least processed one is read."""
    streams: dict[tuple[str, str], str] = {}
    for topic in sorted(topics, key=lambda t: ("mono" in t, bool(_TRANSPORT.search(t)), len(t), t)):
        if not {"depth", "compresseddepth", "disparity", "segmentation"} & set(_words(topic)):
            leaf = _TRANSPORT.sub("", topic).removeprefix(_namespace(topic)).lower()
            own = re.sub(r"image|raw|rect(ified)?|color|mono|compressed|[_/]", "", leaf)
            streams.setdefault((_namespace(topic), own), topic)
    named = defaultdict(list)
    for topic in streams.values():
        sides = {_SIDES[word] for word in _words(topic) if word in _SIDES}
        if sides and topic not in chosen.values():
            named["_".join(s for s in ("front", "back", "left", "right") if s in sides)].append(
                topic
            )
    cameras = {name: found[0] for name, found in named.items() if len(found) == 1} | dict(chosen)
    if FRONT in cameras:
        return cameras
    if len(streams) == 1:
        return {FRONT: next(iter(streams.values()))}
    raise _ask(FRONT, named.get(FRONT) or topics)


def transform_topics(kinds: Mapping[str, str], static: bool) -> list[str]:
    found = (topic for topic, kind in kinds.items() if kind == wire.TRANSFORMS)
    return [topic for topic in found if f"/{topic}".endswith(wire.TF_STATIC) == static]


def _only(role: str, candidates: Sequence[str], chosen: Mapping[str, str]) -> str:
    if role in chosen:
        return chosen[role]
    if _USUAL.get(role) in candidates:
        return _USUAL[role]
    if len(candidates) > 1:
        raise _ask(role, candidates)
    return candidates[0]


def _info(camera: str, images: Mapping[str, str], infos: Sequence[str]) -> str | None:
    """The CameraInfo beside a camera's images or, for the front camera, the nearest."""
    namespace, role = _namespace(images[camera]).lower(), f"{camera}_info"
    for info in infos:
        if info.lower().lstrip("/") == f"{namespace}/camera_info".lstrip("/"):
            return info
    if camera != FRONT:
        return None
    # ROS 1 records a relative name as it was given.
    shared = {info: len(os.path.commonpath([f"/{info}", f"/{images[camera]}"])) for info in infos}
    nearest = [info for info, length in shared.items() if length == max(shared.values())]
    if len(nearest) > 1 or (len(images) > 1 and shared[nearest[0]] < len(namespace)):
        raise DriveError(f"{_ask(role, infos)}, or {GIVE_CALIBRATION}")
    return nearest[0]


def find_topics(
    kinds: Mapping[str, str],
    chosen: Mapping[str, str],
    with_lens: Collection[str] = (),
    tf_has_vehicle: Callable[[], bool] = bool,
) -> Topics:
    """`kinds` maps each topic that has messages to its type; `chosen` maps roles to topics.

    The cameras `with_lens` need no CameraInfo. `tf_has_vehicle` is asked only if it matters.
    """

    def of(*wanted: str) -> list[str]:
        return [topic for topic, kind in kinds.items() if kind in wanted]

    moving = transform_topics(kinds, static=False)
    poses = [topic for topic in of(*POSES) if _NOT_THE_VEHICLE.isdisjoint(_words(topic))]
    # Transforms say what they place, where a pose may be that of an antenna or of a target.
    odometry = of(wire.ODOMETRY) or (moving[:1] if not poses or tf_has_vehicle() else poses)
    needed = {
        "camera images (sensor_msgs/Image or CompressedImage)": of(*wire.IMAGES),
        "odometry (nav_msgs/Odometry, geometry_msgs/PoseStamped or /tf)": (
            odometry or "odometry" in chosen
        ),
        f"camera calibration (sensor_msgs/CameraInfo); {GIVE_CALIBRATION}": (
            of(wire.CAMERA_INFO) or FRONT in with_lens
        ),
    }
    if missing := [what for what, found in needed.items() if not found]:
        raise DriveError(f"the bag has no {' and no '.join(missing)}")
    fixed = {
        "odometry": of(wire.ODOMETRY, *POSES) + moving,
        "command": of(wire.COMMAND),
        "route": of(wire.LANELET_ROUTE, wire.PATH),
        "objects": of(TRACKED_OBJECTS, SCENE_UPDATE, wire.AGENTS),
    }
    for role, topic in chosen.items():
        valid = fixed.get(
            role, of(wire.CAMERA_INFO) if role.endswith("_info") else of(*wire.IMAGES)
        )
        if topic not in valid:
            raise DriveError(
                f"{topic} cannot be {role}; the bag offers {', '.join(valid) or 'none'}"
            )
    images = _cameras(
        of(*wire.IMAGES), {r: t for r, t in chosen.items() if kinds[t] in wire.IMAGES}
    )
    infos = {
        camera: info
        for camera in images
        if camera not in with_lens
        and (info := chosen.get(f"{camera}_info") or _info(camera, images, of(wire.CAMERA_INFO)))
    }
    # Foxglove's scenes also draw maps and the vehicle itself.
    boxes = of(TRACKED_OBJECTS) or [t for t in of(SCENE_UPDATE) if "annotations" in _words(t)]
    boxes = boxes or [topic for topic in of(wire.AGENTS) if topic.endswith(LABELS)]
    # A path may be anything, such as a planner's answer, and is a route only if the user says so.
    usual = [t for t in _USUAL_ROUTES if t in of(wire.LANELET_ROUTE)]
    route = chosen.get("route") or (usual[0] if usual and not fixed["command"] else None)
    return Topics(
        {camera: topic for camera, topic in images.items() if camera in {*infos, *with_lens}},
        infos,
        _only("odometry", odometry, chosen),
        _only("command", fixed["command"], chosen) if fixed["command"] and not route else None,
        _only("objects", boxes, chosen) if boxes or "objects" in chosen else None,
        route,
    )
