"""Decides which of a bag's topics a planner reads."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geocog.logs import wire
from geocog.logs.input_messages import names_rectified
from geocog.scene.errors import DriveError
from geocog.scene.observation import FRONT

_SIDES = {"front": "front", "back": "back", "rear": "back", "left": "left", "right": "right"}


@dataclass(frozen=True)
class Topics:
    """`images` and `infos` are by camera name."""

    images: dict[str, str]
    infos: dict[str, str]
    odometry: str
    command: str | None

    def roles(self) -> dict[str, str]:
        infos = {f"{camera}_info": topic for camera, topic in self.infos.items()}
        command = {"command": self.command} if self.command else {}
        return self.images | infos | {"odometry": self.odometry} | command


def _words(topic: str) -> list[str]:
    return re.split(r"[^a-z]+", topic.lower())


def _namespace(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed").rpartition("/")[0]


def _ask(role: str, candidates: Sequence[str]) -> DriveError:
    return DriveError(
        f"the {role} topic could be any of {', '.join(sorted(candidates))}; "
        f"choose with --topic {role}=NAME"
    )


def _cameras(topics: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Topics that differ only in processing show one camera: the least processed one is read."""
    streams: dict[tuple[str, str], str] = {}
    for topic in sorted(topics, key=lambda t: ("mono" in t, t.endswith("/compressed"), len(t), t)):
        if not {"depth", "compresseddepth", "disparity", "segmentation"} & set(_words(topic)):
            leaf = topic.removeprefix(_namespace(topic))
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


def find_topics(kinds: Mapping[str, str], chosen: Mapping[str, str]) -> Topics:
    """`kinds` maps each topic that has messages to its type; `chosen` maps roles to topics."""

    def of(*wanted: str) -> list[str]:
        return [topic for topic, kind in kinds.items() if kind in wanted]

    def only(role: str, candidates: list[str]) -> str:
        if role not in chosen and len(candidates) > 1:
            raise _ask(role, candidates)
        return chosen.get(role) or candidates[0]

    needed = {
        "camera images (sensor_msgs/Image or CompressedImage)": of(*wire.IMAGES),
        "camera calibration (sensor_msgs/CameraInfo)": of(wire.CAMERA_INFO),
        "odometry (nav_msgs/Odometry)": of(wire.ODOMETRY),
    }
    if missing := [what for what, found in needed.items() if not found]:
        raise DriveError(f"the bag has no {' and no '.join(missing)}")
    fixed = {"odometry": of(wire.ODOMETRY), "command": of(wire.COMMAND)}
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
    infos = {}
    for camera, topic in images.items():
        shared = {info: len(os.path.commonpath([info, topic])) for info in of(wire.CAMERA_INFO)}
        nearest = [info for info, length in shared.items() if length == max(shared.values())]
        role, beside = f"{camera}_info", f"{_namespace(topic)}/camera_info"
        if camera == FRONT or role in chosen or beside in nearest:
            if (
                role not in chosen
                and len(images) > 1
                and shared[nearest[0]] < len(_namespace(topic))
            ):
                raise _ask(role, list(shared))
            infos[camera] = only(role, [beside] if beside in nearest else nearest)
    command = only("command", fixed["command"]) if fixed["command"] else None
    usable = {camera: images[camera] for camera in infos}
    return Topics(usable, infos, only("odometry", fixed["odometry"]), command)


def describe(topics: Topics) -> list[str]:
    rectified = {topic for topic in topics.images.values() if names_rectified(topic)}
    return [
        f"{role}: {topic}" + (" (already rectified)" if topic in rectified else "")
        for role, topic in topics.roles().items()
    ]
