"""The nodes of each launch, for `ros2 launch` and `geocog up` alike. Imports no ROS."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from geocog import CONSTANT_VELOCITY, EXPERT, SHARE
from geocog.scene.errors import ConfigError

PLANNERS = ("geocot", "wcog")
PERCEPTION, GUARD = "perception_node", "guard_node"
EXPERT_PLAN = "sim_node/output/plan"
FROM_PERCEPTION = {f"~/input/{name}": f"{PERCEPTION}/output/{name}" for name in ("tokens", "busy")}

# Name: default and description.
_COMMON = {
    "bundle": ("", "bundle folder or hub id; overrides the parameter file"),
    "backend": ("", "back end; overrides the parameter file"),
    "params": ("", "parameter file to use instead of the shipped one"),
    "guard": ("true", "start guard_node; without it there is no final trajectory"),
    "vehicle": ("", "the guard's parameter file, to use instead of config/vehicle.yaml"),
    "namespace": ("", "namespace of the nodes"),
}
_SENSORS = {
    "image": ("/front/image/compressed", "a CompressedImage topic (*/compressed), or an Image one"),
    "camera_info": ("", "CameraInfo topic; by default the one beside the image topic"),
    "odometry": ("/odometry", "Odometry topic"),
    "command": ("/command", "geocog_ros/Command topic"),
    "use_sim_time": ("false", "follow /clock"),
}
_WCOG = {
    "cameras": ("", "image topics of other cameras, as back=/rear/image,front_left=/fl/image"),
    "composed": ("false", "run perception inside wcog_node"),
}
ARGUMENTS = {
    "geocot": _COMMON | _SENSORS,
    "wcog": _COMMON | _SENSORS | _WCOG,
    "sim": _COMMON
    | {
        "bundle": (EXPERT, "bundle folder or hub id, constant-velocity or expert"),
        "composed": _WCOG["composed"],
        "seed": ("0", "of the episode"),
        "lockstep": ("false", "wait for the nodes, or else run in real time"),
        "latency": ("0", "seconds that are added to each plan"),
        "result": ("", "a new file for the episode's result"),
    },
    "carla": {name: entry for name, entry in _COMMON.items() if name != "guard"}
    | {"composed": _WCOG["composed"], "role": ("ego_vehicle", "the vehicle's name in CARLA")},
}
_OTHER_CAMERAS = ("front_left", "front_right", "back_left", "back_right", "back")


@dataclass(frozen=True)
class NodeSpec:
    """`name` is the node's, its executable's and its Python package's.

    The launch ends when its `last` node does.
    """

    name: str
    namespace: str
    parameter_files: tuple[str, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    remappings: dict[str, str] = field(default_factory=dict)
    lifecycle: bool = True
    last: bool = False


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


def _number(values: Mapping[str, str], name: str, kind: type) -> Any:
    try:
        return kind(values[name])
    except ValueError:
        raise ConfigError(f"{name} is a number like {kind()}, not {values[name]!r}") from None


def _stack(planner: str, values: Mapping[str, str], shared: Mapping[str, Any]) -> list[NodeSpec]:
    """A planner's nodes and the guard, each with the `shared` parameters."""
    parameters = {**shared, **{n: values[n] for n in ("bundle", "backend") if values[n]}}
    if _flag(values, "use_sim_time"):
        parameters["use_sim_time"] = True
    files = (values["params"] or str(SHARE / "config" / f"{planner}.yaml"),)
    place, name = (values["namespace"], files), f"{planner}_node"
    ego = {f"~/input/{name}": values[name] for name in ("odometry", "command")}
    cameras, plan = _camera("front", values["image"], values["camera_info"]), f"{name}/output/plan"
    cameras |= _other_cameras(values["cameras"]) if planner == "wcog" else {}
    if values["bundle"] == EXPERT:
        specs, plan = [], EXPERT_PLAN
    elif planner == "geocot":
        specs = [NodeSpec(name, *place, parameters, ego | cameras)]
    elif _flag(values, "composed"):
        specs = [NodeSpec(name, *place, parameters | {"composed": True}, ego | cameras)]
    else:
        specs = [
            NodeSpec(PERCEPTION, *place, parameters, ego | cameras),
            NodeSpec(name, *place, parameters | {"composed": False}, ego | FROM_PERCEPTION),
        ]
    vehicle = values["vehicle"] or str(SHARE / "config" / "vehicle.yaml")
    inputs = {"~/input/odometry": values["odometry"], "~/input/plan": plan}
    guard = NodeSpec(GUARD, values["namespace"], (vehicle, *files), parameters, inputs, False)
    return specs + [guard] * _flag(values, "guard")


def _planner_of(bundle: str) -> str:
    if bundle in (EXPERT, CONSTANT_VELOCITY):
        return "geocot"
    if not bundle:
        raise ConfigError("no bundle is given; launch with bundle:=FOLDER")
    from geocog.runtime.bundle import read_manifest  # The command line's help must not wait for it.

    return read_manifest(bundle).model.planner


def _simulated(values: Mapping[str, str], image: str, **topics: str) -> dict[str, str]:
    """`image` is the pattern of each camera's topic."""
    others = ",".join(f"{name}={image.format(name)}" for name in _OTHER_CAMERAS)
    given = {"image": image.format("front"), "cameras": others, "use_sim_time": "true"}
    return {**values, **given, **topics}


def _sim(values: Mapping[str, str]) -> list[NodeSpec]:
    pace = {"lockstep": _flag(values, "lockstep")}
    wired = _simulated(values, "{}/image", odometry="odometry", command="command")
    specs = _stack(_planner_of(values["bundle"]), wired, pace)
    parameters = pace | {
        "bundle": values["bundle"],
        "nodes": ",".join(spec.name for spec in specs),
        "seed": _number(values, "seed", int),
        "latency_s": _number(values, "latency", float),
        "result": values["result"],
    }
    return [*specs, NodeSpec("sim_node", values["namespace"], (), parameters, {}, False, True)]


def _carla(values: Mapping[str, str]) -> list[NodeSpec]:
    bridge, ours = f"/carla/{values['role']}", "carla_node/output"
    topics = {"odometry": f"{bridge}/odometry", "command": f"{ours}/command"}
    specs = _stack(
        _planner_of(values["bundle"]), _simulated(values, bridge + "/rgb_{}/image", **topics), {}
    )
    mounts, parameters = (
        {"/tf_static": f"{ours}/mounts"},
        {"role": values["role"], "use_sim_time": True},
    )
    inputs = {"~/input/trajectory": f"{GUARD}/output/trajectory"}
    return [
        *(dataclasses.replace(spec, remappings=spec.remappings | mounts) for spec in specs),
        NodeSpec(
            "carla_node", values["namespace"], specs[0].parameter_files, parameters, inputs, False
        ),
    ]


def nodes(launch: str, given: Mapping[str, str]) -> list[NodeSpec]:
    """In the order in which a frame passes through them."""
    known = ARGUMENTS[launch]
    if unknown := given.keys() - known.keys():
        raise ConfigError(f"no launch argument {min(unknown)!r}; use {', '.join(known)}")
    values = {name: default for name, (default, _) in (ARGUMENTS["wcog"] | known).items()} | dict(
        given
    )
    if launch != "sim" and values["bundle"] == EXPERT:
        raise ConfigError(f"{EXPERT} drives in the simulator only; launch sim")
    return (
        _stack(launch, values, {})
        if launch in PLANNERS
        else {"sim": _sim, "carla": _carla}[launch](values)
    )
