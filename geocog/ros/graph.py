"""The nodes of each launch, for `ros2 launch` and `geocog up` alike. Imports no ROS."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from geocog import SHARE
from geocog.scene.errors import ConfigError

PLANNERS = ("geocot",)

# Name: default and description.
ARGUMENTS = {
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


@dataclass(frozen=True)
class NodeSpec:
    """`name` is the node's, its executable's and its Python package's."""

    name: str
    namespace: str
    parameter_file: str
    parameters: dict[str, str | bool] = field(default_factory=dict)
    remappings: dict[str, str] = field(default_factory=dict)


def nodes(planner: str, given: Mapping[str, str]) -> list[NodeSpec]:
    if unknown := given.keys() - ARGUMENTS.keys():
        raise ConfigError(f"no launch argument {min(unknown)!r}; use {', '.join(ARGUMENTS)}")
    values = {name: default for name, (default, _) in ARGUMENTS.items()} | dict(given)
    if (sim_time := values["use_sim_time"].lower()) not in ("true", "false"):
        raise ConfigError(f"use_sim_time is true or false, not {values['use_sim_time']!r}")
    parameters: dict[str, str | bool] = {n: values[n] for n in ("bundle", "backend") if values[n]}
    if sim_time == "true":
        parameters["use_sim_time"] = True
    raw = values["image"].removesuffix("/compressed")
    beside = "".join(raw.rpartition("/")[:2]) + "camera_info"
    remappings = {
        "~/input/front/image" + values["image"].removeprefix(raw): values["image"],
        "~/input/front/camera_info": values["camera_info"] or beside,
        "~/input/odometry": values["odometry"],
        "~/input/command": values["command"],
    }
    file = values["params"] or str(SHARE / "config" / f"{planner}.yaml")
    return [NodeSpec(f"{planner}_node", values["namespace"], file, parameters, remappings)]
