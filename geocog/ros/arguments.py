"""Each launch's arguments, with their defaults and descriptions. Imports no ROS."""

from collections.abc import Mapping
from typing import Any

from geocog import EXPERT
from geocog.scene.errors import ConfigError

_COMMON = {
    "bundle": ("", "bundle folder or hub id; overrides the parameter file"),
    "backend": ("", "back end; overrides the parameter file"),
    "params": ("", "parameter file to use instead of the shipped one"),
    "guard": ("true", "start guard_node; without it there is no final trajectory"),
    "vehicle": ("", "the guard's parameter file, to use instead of config/vehicle.yaml"),
    "view": ("true", "start view_node beside the guard, for markers and the overlay image"),
    "namespace": ("", "namespace of the nodes"),
}
_SENSORS = {
    "image": ("/front/image/compressed", "a CompressedImage topic (*/compressed), or an Image one"),
    "camera_info": ("", "CameraInfo topic; by default the one beside the image topic"),
    "odometry": ("/odometry", "Odometry topic"),
    "command": ("/command", "geocog_ros/Command topic"),
    "path": ("", "a nav_msgs/Path topic, whose route gives the commands instead"),
    "control": ("false", "feed a controller; otherwise run in shadow mode"),
    "trajectory": ("/trajectory", "the controller's topic, used only with control:=true"),
    "use_sim_time": ("false", "follow /clock"),
}
_CAMERAS = {
    "cameras": ("", "image topics of other cameras, as back=/rear/image,front_left=/fl/image")
}
_COMPOSED = {"composed": ("false", "run perception inside wcog_node")}
_EITHER = _COMPOSED | {
    "bundle": ("", "bundle folder or hub id, of either planner"),
    "beside": ("", "a second bundle, which gets a guard of its own and never drives"),
}
_ISOLATED = "keep the nodes on this machine, in a domain of their own"
_VEHICLE = _COMMON | _SENSORS | _CAMERAS | _EITHER
ARGUMENTS = {
    "geocot": _COMMON | _SENSORS,
    "wcog": _COMMON | _SENSORS | _CAMERAS | _COMPOSED,
    "vehicle": _VEHICLE,
    "autoware": _VEHICLE
    | {
        "image": ("/sensing/camera/camera0/image_rect_color", _SENSORS["image"][1]),
        "odometry": ("/localization/kinematic_state", "Odometry topic"),
        "command": ("", "a geocog_ros/Command topic, to use instead of the route"),
        "route": ("/planning/route", "LaneletRoute topic"),
        "map": ("/map/vector_map", "LaneletMapBin topic, or the map's .osm file"),
        "trajectory": ("/planning/trajectory", _SENSORS["trajectory"][1]),
        "objects": ("/perception/object_recognition/objects", "PredictedObjects topic, likewise"),
    },
    "sim": _COMMON
    | _EITHER
    | {
        "bundle": (EXPERT, "bundle folder or hub id, constant-velocity or expert"),
        "seed": ("0", "of the episode"),
        "lockstep": ("false", "wait for the nodes, or else run in real time"),
        "latency": ("0", "seconds that are added to each plan"),
        "result": ("", "a new file for the episode's result"),
        "isolated": ("false", _ISOLATED),
    },
    "replay": _COMMON
    | _EITHER
    | {
        "bag": ("", "a bag, or a dataset"),
        "scene": ("", "the scene of a dataset"),
        "topics": ("", "the bag's topics where several fit, as front=/cam0/image,odometry=/odom"),
        "calibration": ("", "calibration file, for a bag that lacks it"),
        "rate": ("1", "how many times faster than real time"),
        "loop": ("false", "start again at the end"),
        "isolated": ("true", _ISOLATED),
    },
    "carla": {name: entry for name, entry in _COMMON.items() if name != "guard"}
    | _EITHER
    | {"role": ("ego_vehicle", "the vehicle's name in CARLA")},
}


class Values(dict[str, str]):
    """What a launch was given, over its defaults. Arguments that it lacks are a vehicle's."""

    @classmethod
    def of(cls, launch: str, given: Mapping[str, str]) -> "Values":
        known = ARGUMENTS[launch]
        if unknown := given.keys() - known.keys():
            raise ConfigError(f"no launch argument {min(unknown)!r}; use {', '.join(known)}")
        defaults = {name: default for name, (default, _) in (_VEHICLE | known).items()}
        return cls({"isolated": "false", **defaults, **given})

    def flag(self, name: str) -> bool:
        if self[name].lower() not in ("true", "false"):
            raise ConfigError(f"{name} is true or false, not {self[name]!r}")
        return self[name].lower() == "true"

    def number(self, name: str, kind: type) -> Any:
        try:
            return kind(self[name])
        except ValueError:
            raise ConfigError(f"{name} is a number like {kind()}, not {self[name]!r}") from None


def pairs(listed: str) -> dict[str, str]:
    """From `NAME=TOPIC,NAME=TOPIC`."""
    found: dict[str, str] = {}
    for entry in listed.replace(",", " ").split():
        name, _, found[name] = entry.partition("=")
        if not (name.isidentifier() and found[name]):
            raise ConfigError(f"cannot use {entry!r}; give NAME=TOPIC")
    return found
