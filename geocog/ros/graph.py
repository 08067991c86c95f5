"""The nodes of each launch, for `ros2 launch` and `geocog up` alike. Imports no ROS."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from geocog import EXPERT, SHARE
from geocog.ros.arguments import Values, pairs
from geocog.scene.errors import ConfigError

PLANNERS = ("geocot", "wcog")
VEHICLES = (*PLANNERS, "vehicle", "autoware")
PERCEPTION, GUARD, VIEW, ROUTE = "perception_node", "guard_node", "view_node", "route_node"
BESIDE = "beside_"
EXPERT_PLAN = "sim_node/output/plan"
RESPAWN_DELAY_S = 0.5
_REFUSED = 2
_OTHER_CAMERAS = ("front_left", "front_right", "back_left", "back_right", "back")


@dataclass(frozen=True)
class NodeSpec:
    """`program` is its executable and its Python package, where that is not its name.

    A node that ends is started again, unless it is the `last`, or a `bystander` that nothing needs.
    """

    name: str
    namespace: str
    parameter_files: tuple[str, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    remappings: dict[str, str] = field(default_factory=dict)
    lifecycle: bool = True
    last: bool = False
    bystander: bool = False
    program: str = ""

    @property
    def respawns(self) -> bool:
        return not (self.last or self.bystander)

    def ends_launch(self, status: int, respawned: bool) -> bool:
        """A refusal at the first start is a mistake. Later, the guard must outlive any fault."""
        return self.last or (self.respawns and status == _REFUSED and not respawned)


def _camera(name: str, image: str, info: str = "") -> dict[str, str]:
    raw = image.removesuffix("/compressed")
    return {
        f"~/input/{name}/image{image.removeprefix(raw)}": image,
        f"~/input/{name}/camera_info": info or "".join(raw.rpartition("/")[:2]) + "camera_info",
    }


def _other_cameras(listed: str) -> dict[str, str]:
    images = {name: f"/{name}/image/compressed" for name in _OTHER_CAMERAS} | pairs(listed)
    if "front" in images:
        raise ConfigError("cameras:= lists the other cameras; give the front one as image:=")
    return {k: v for name, image in images.items() for k, v in _camera(name, image).items()}


def _clock(values: Values) -> dict[str, Any]:
    return {"use_sim_time": True} if values.flag("use_sim_time") else {}


def _stack(
    planner: str, values: Values, shared: Mapping[str, Any], prefix: str = ""
) -> list[NodeSpec]:
    """A planner's nodes, the guard and the view. All but the view get the `shared` parameters."""

    def spec(program: str, parameters: dict[str, Any], topics: dict[str, str]) -> NodeSpec:
        place = prefix + program, values["namespace"], files
        lifecycle, bystander = program not in (GUARD, VIEW), bool(prefix) or program == VIEW
        return NodeSpec(*place, parameters, topics, lifecycle, False, bystander, program)

    files = (
        values["vehicle"] or str(SHARE / "config" / "vehicle.yaml"),
        values["params"] or str(SHARE / "config" / f"{planner}.yaml"),
    )
    given = {name: values[name] for name in ("bundle", "backend") if values[name]}
    parameters, program = {**shared, **given, **_clock(values)}, f"{planner}_node"
    ego = {f"~/input/{name}": values[name] for name in ("odometry", "command")}
    front = _camera("front", values["image"], values["camera_info"])
    sensors = ego | front | (_other_cameras(values["cameras"]) if planner == "wcog" else {})
    plan = {"~/input/plan": f"{prefix}{program}/output/plan"}
    if values["bundle"] == EXPERT:
        specs, plan = [], {"~/input/plan": EXPERT_PLAN}
    elif planner == "geocot":
        specs = [spec(program, parameters, sensors)]
    elif values.flag("composed"):
        specs = [spec(program, parameters | {"composed": True}, sensors)]
    else:
        percepts = {f"~/input/{n}": f"{prefix}{PERCEPTION}/output/{n}" for n in ("tokens", "busy")}
        specs = [
            spec(PERCEPTION, parameters, sensors),
            spec(program, parameters | {"composed": False}, ego | percepts),
        ]
    if not values.flag("guard"):
        return specs
    topics = {"~/input/odometry": values["odometry"], **plan}
    if shared["use"] == "control":
        topics |= {
            f"~/output/control/{n}": values[n] for n in ("trajectory", "objects") if n in values
        }
    shown = front | plan | {"~/input/trajectory": f"{prefix}{GUARD}/output/trajectory"}
    view = [spec(VIEW, _clock(values), shown)] * values.flag("view")
    return [*specs, spec(GUARD, parameters, topics), *view]


def _planner_of(bundle: str) -> str:
    from geocog.safety.fitness import manifest_of  # The command line's help must not wait for it.

    manifest = manifest_of(bundle)
    return manifest.model.planner if manifest else "geocot"


def _stacks(values: Values, shared: Mapping[str, Any]) -> list[NodeSpec]:
    """Those of the bundle, and of the one beside it."""
    from geocog.safety.fitness import admit

    specs = _stack(_planner_of(values["bundle"]), values, shared)
    if not (other := values["beside"]):
        return specs
    if other == EXPERT:
        raise ConfigError(f"{EXPERT} cannot run beside another; give it as bundle:=")
    watched = {**shared, "use": "offline" if shared["use"] == "offline" else "shadow"}
    # The refusal of a bystander would not end the launch.
    admit(other, watched["use"])
    return specs + _stack(_planner_of(other), Values(values, bundle=other), watched, BESIDE)


def _route(values: Values) -> list[NodeSpec]:
    parameters, topics = _clock(values), {"~/input/odometry": values["odometry"]}
    if values["path"]:
        topics["~/input/path"] = values["path"]
    elif values["command"] or "route" not in values:
        return []
    elif values["map"].endswith(".osm"):
        parameters |= {"autoware": True, "map_file": values["map"]}
        topics["~/input/route"] = values["route"]
    else:
        parameters |= {"autoware": True}
        topics |= {"~/input/route": values["route"], "~/input/map": values["map"]}
    return [NodeSpec(ROUTE, values["namespace"], (), parameters, topics, False)]


def _vehicle(launch: str, values: Values) -> list[NodeSpec]:
    shared: dict[str, Any] = {"use": "control" if values.flag("control") else "shadow"}
    if values.flag("control") and not values.flag("guard"):
        raise ConfigError("only the guard may feed a controller; leave out guard:=false")
    if route := _route(values):
        values = Values(values, command=f"{ROUTE}/output/command")
    if launch in PLANNERS:
        return _stack(launch, values, shared) + route
    return _stacks(values, shared | {"autoware": launch == "autoware"}) + route


def _offline(values: Values, image: str, **topics: str) -> Values:
    """`image` is the pattern of each camera's topic."""
    others = ",".join(f"{name}={image.format(name)}" for name in _OTHER_CAMERAS)
    given = {"image": image.format("front"), "cameras": others, "use_sim_time": "true"}
    return Values(values | {"odometry": "odometry", "command": "command"} | given | topics)


def _readers(specs: list[NodeSpec]) -> str:
    """The nodes that a source of odometry waits for."""
    return ",".join(spec.name for spec in specs if "~/input/odometry" in spec.remappings)


def _sim(values: Values) -> list[NodeSpec]:
    if (lockstep := values.flag("lockstep")) and values["beside"]:
        raise ConfigError("one planner at a time runs in lock-step; leave out beside:=")
    specs = _stacks(_offline(values, "{}/image"), {"use": "offline", "lockstep": lockstep})
    # In lock-step, a node that started afresh would be waited for in vain.
    specs = [replace(spec, last=lockstep and not spec.bystander) for spec in specs]
    parameters = {name: values[name] for name in ("bundle", "beside", "result")} | {
        "lockstep": lockstep,
        "nodes": _readers(specs),
        "seed": values.number("seed", int),
        "latency_s": values.number("latency", float),
    }
    return [*specs, NodeSpec("sim_node", values["namespace"], (), parameters, {}, False, True)]


def _replay(values: Values) -> list[NodeSpec]:
    if not values["bag"]:
        raise ConfigError("no bag is given; launch with bag:=PATH")
    specs = _stacks(_offline(values, "{}/image"), {"use": "offline"})
    # A recording's images may be of either type.
    for topics in (spec.remappings for spec in specs):
        images = [pair for pair in topics.items() if pair[0].endswith("/image")]
        topics |= {f"{ours}/compressed": f"{theirs}/compressed" for ours, theirs in images}
    parameters = {name: values[name] for name in ("bag", "scene", "topics", "calibration")} | {
        "nodes": _readers(specs),
        "rate": values.number("rate", float),
        "loop": values.flag("loop"),
    }
    return [*specs, NodeSpec("play_node", values["namespace"], (), parameters, {}, False, True)]


def _carla(values: Values) -> list[NodeSpec]:
    bridge, ours = f"/carla/{values['role']}", "carla_node/output"
    topics = {"odometry": f"{bridge}/odometry", "command": f"{ours}/command"}
    specs = _stacks(_offline(values, bridge + "/rgb_{}/image", **topics), {"use": "offline"})
    mounts = {"/tf_static": f"{ours}/mounts"}
    parameters = {"role": values["role"], "use_sim_time": True}
    place = "carla_node", values["namespace"], specs[0].parameter_files
    return [
        *(replace(spec, remappings=spec.remappings | mounts) for spec in specs),
        NodeSpec(*place, parameters, {"~/input/trajectory": f"{GUARD}/output/trajectory"}, False),
    ]


def nodes(launch: str, given: Mapping[str, str]) -> list[NodeSpec]:
    """Each planner's nodes come in the order in which a frame passes through them."""
    values = Values.of(launch, given)
    if launch != "sim" and values["bundle"] == EXPERT:
        raise ConfigError(f"{EXPERT} drives in the simulator only; launch sim")
    if launch in VEHICLES:
        return _vehicle(launch, values)
    return {"sim": _sim, "replay": _replay, "carla": _carla}[launch](values)
