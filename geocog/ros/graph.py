"""The nodes of each launch, for `ros2 launch` and `geocog up` alike. Imports no ROS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from geocog import SHARE
from geocog.scene.errors import ConfigError

PLANNERS = ("geocot", "wcog")
PERCEPTION = "perception_node"
FROM_PERCEPTION = {f"~/input/{name}": f"{PERCEPTION}/output/{name}" for name in ("tokens", "busy")}

# Name: default and description.
_COMMON = {
    "bundle": ("", "bundle folder or hub id; overrides the parameter file"),
    "backend": ("", "back end; overrides the parameter file"),
    "params": ("", "parameter file to use instead of the shipped one"),
    "image": ("/front/image/compressed", "a CompressedImage topic (*/compressed), or an Image one"),
    "camera_info": ("", "CameraInfo topic; by default the one beside the image topic"),
    "odometry": ("/odometry", "Odometry topic"),
    "command": ("/command", "geocog_ros/Command topic"),
    "namespace": ("", "namespace of the nodes"),
    "use_sim_time": ("false", "follow /clock"),
}
ARGUMENTS = {
    "geocot": _COMMON,
    "wcog": _COMMON
    | {
        "cameras": ("", "image topics of other cameras, as back=/rear/image,front_left=/fl/image"),
        "composed": ("false", "run perception inside wcog_node"),
    },
}
_OTHER_CAMERAS = ("front_left", "front_right", "back_left", "back_right", "back")


@dataclass(frozen=True)
class NodeSpec:
    """`name` is the node's, its executable's and its Python package's."""

    name: str
    namespace: str
    parameter_file: str
    parameters: dict[str, Any] = field(default_factory=dict)
    remappings: dict[str, str] = field(default_factory=dict)


def _flag(values: Mapping[str, str], name: str) -> bool:
    if values[name].lower() not in ("true", "false"):
        raise ConfigError(f"{name} is true or false, not {values[name]!r}")
    return values[name].lower() == "true"


def _camera(name: str, image: str, info: str = "") -> dict[str, str]:
    raw = image.removesuffix("/compressed")
    return {
        f"~/input/{name}/image{image.removeprefix(raw)}": image,
        f"~/input/{name}/camera_info": info or "".join(raw.rpartition("/")[:2]) + "camera_info",
    }


def _other_cameras(listed: str) -> dict[str, str]:
    images = {name: f"/{name}/image/compressed" for name in _OTHER_CAMERAS}
    for entry in listed.replace(",", " ").split():
        name, _, images[name] = entry.partition("=")
        if not (name.isidentifier() and images[name]) or name == "front":
            raise ConfigError(f"cannot use {entry!r}; give NAME=TOPIC, and the front as image:=")
    return {k: v for name, image in images.items() for k, v in _camera(name, image).items()}


def nodes(planner: str, given: Mapping[str, str]) -> list[NodeSpec]:
    """In the order in which a frame passes through them."""
    known = ARGUMENTS[planner]
    if unknown := given.keys() - known.keys():
        raise ConfigError(f"no launch argument {min(unknown)!r}; use {', '.join(known)}")
    values = {name: default for name, (default, _) in known.items()} | dict(given)
    parameters: dict[str, Any] = {n: values[n] for n in ("bundle", "backend") if values[n]}
    if _flag(values, "use_sim_time"):
        parameters["use_sim_time"] = True
    place = values["namespace"], values["params"] or str(SHARE / "config" / f"{planner}.yaml")
    ego = {f"~/input/{name}": values[name] for name in ("odometry", "command")}
    cameras = _camera("front", values["image"], values["camera_info"])
    if planner == "geocot":
        return [NodeSpec("geocot_node", *place, parameters, ego | cameras)]
    cameras |= _other_cameras(values["cameras"])
    if _flag(values, "composed"):
        return [NodeSpec("wcog_node", *place, parameters | {"composed": True}, ego | cameras)]
    return [
        NodeSpec(PERCEPTION, *place, parameters, ego | cameras),
        NodeSpec("wcog_node", *place, parameters | {"composed": False}, ego | FROM_PERCEPTION),
    ]
