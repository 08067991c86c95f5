"""GeoCoTDrive's words: its templates, and their values to and from the scene's types."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from geocog.models.template import Choice, Level, Number, Part, Slot, Template, Text, Values
from geocog.scene.ego import DIRECTIONS
from geocog.scene.observation import Observation
from geocog.scene.plan import Region
from geocog.scene.poses import Floats

GrammarName = Literal["text", "compact"]

CATEGORIES = (
    "critical-object",
    "road-boundary",
    "conflict-area",
    "occluded-unknown-area",
    "dense-object-area",
)
NO_REGION = "none"
GEOMETRY_MARKER = "<GEO_COT>"
LEVELS = 1001
INSTRUCTION = (
    "You drive the vehicle that took this front image. Mark the regions that matter for the "
    "command, each with its category and box. Then plan the trajectory as poses (x forward, "
    "y left, heading), in metres and radians."
)

_CORNERS = ("x1", "y1", "x2", "y2")
_AXES = ("x", "y", "heading")
_MAX_SPEED_MPS = 50.0


def _listed(opening: str, items: Iterable[Sequence[Part]], gap: str, closing: str) -> list[Part]:
    parts: list[Part] = [Text(text=opening)]
    for index, item in enumerate(items):
        parts += [Text(text=gap if index else ""), *item]
    return [part for part in [*parts, Text(text=closing)] if part != Text(text="")]


def _level(name: str, low: float, high: float, after: str | None = None) -> Level:
    return Level(name=name, low=low, step=(high - low) / (LEVELS - 1), count=LEVELS, after=after)


def _vector(grammar: GrammarName, name: str, limits: Sequence[float]) -> list[Part]:
    fields = [(f"{name}.{axis}", limit) for axis, limit in zip(_AXES, limits, strict=False)]
    if grammar == "compact":
        return [_level(field, -limit, limit) for field, limit in fields]
    return _listed("(", ([Number(name=field, maximum=limit)] for field, limit in fields), ", ", ")")


def status_template(grammar: GrammarName, history_s: Sequence[float]) -> Template:
    """The ego status and command."""
    reaches = [_MAX_SPEED_MPS * max(-offset, 0.1) for offset in history_s]
    past = (_vector(grammar, f"past{i}", (r, r / 4, 3.14)) for i, r in enumerate(reaches))
    return (
        *_listed("History: ", past, ", " if grammar == "text" else "", "\nVelocity: "),
        *_vector(grammar, "velocity", (_MAX_SPEED_MPS, 10.0)),
        Text(text="\nAcceleration: "),
        *_vector(grammar, "acceleration", (15.0, 15.0)),
        Text(text="\nCommand: "),
        Choice(name="command", options=DIRECTIONS),
    )


def grounding_template(grammar: GrammarName, regions: int) -> Template:
    def region(index: int) -> list[Part]:
        category = Choice(name=f"region{index}", options=(*CATEGORIES, NO_REGION))
        names = [f"region{index}.{corner}" for corner in _CORNERS]
        if grammar == "compact":
            return [category, *(Level(name=name, low=0, step=0.01, count=101) for name in names)]
        corners = ([Number(name=name, maximum=1.0, signed=False)] for name in names)
        return [category, *_listed(" <", corners, ", ", ">")]

    gap = ", " if grammar == "text" else ""
    return tuple(_listed(" ", map(region, range(regions)), gap, GEOMETRY_MARKER))


def trajectory_template(grammar: GrammarName, times_s: Sequence[float], geometry: Slot) -> Template:
    if grammar == "text":
        reach = _MAX_SPEED_MPS * times_s[-1]
        poses = (_vector(grammar, f"pose{i}", (reach, reach, 3.14)) for i in range(len(times_s)))
        return (geometry, *_listed("[PT, ", poses, ", ", "]"))
    parts: list[Part] = [geometry, Text(text="PT")]
    for index, reach in enumerate(_MAX_SPEED_MPS * np.diff([0.0, *times_s])):
        for axis, low, high in (("x", -reach / 4, reach), ("y", -reach / 2, reach / 2)):
            after = f"pose{index - 1}.{axis}" if index else None
            parts.append(_level(f"pose{index}.{axis}", low, high, after))
        parts.append(_level(f"pose{index}.heading", -np.pi, np.pi))
    return tuple(parts)


def _named(name: str, fields: Sequence[str], numbers: Iterable[float]) -> dict[str, Any]:
    return {f"{name}.{field}": float(n) for field, n in zip(fields, numbers, strict=False)}


def pose_values(poses: Floats, name: str = "pose") -> dict[str, Any]:
    return {
        f"{name}{index}.{axis}": number
        for index, pose in enumerate(poses.tolist())
        for axis, number in zip(_AXES, pose, strict=True)
    }


def poses_of(values: Values, count: int) -> Floats:
    """`[count, 3]`, with NaN for what `values` lacks."""
    return np.array([[values.get(f"pose{i}.{a}", np.nan) for a in _AXES] for i in range(count)])


def status_values(observation: Observation, history_s: Sequence[float]) -> dict[str, Any]:
    return {
        **pose_values(observation.history(history_s), "past"),
        **_named("velocity", _AXES, observation.ego.velocity_mps),
        **_named("acceleration", _AXES, observation.acceleration_mps2),
        "command": observation.command,
    }


def region_values(regions: Sequence[Region], count: int) -> dict[str, Any]:
    """Exactly `count` regions: the missing ones are all zero, as in the paper."""
    values: dict[str, Any] = {}
    for index, region in enumerate([*regions, *[Region(NO_REGION, (0, 0, 0, 0))] * count][:count]):
        values |= {f"region{index}": region.category}
        values |= _named(f"region{index}", _CORNERS, region.box)
    return values


def boxes_of(values: Values, count: int) -> Floats:
    """`[count, 4]` in answer order, each with its upper left corner first."""
    boxes = np.array([[values[f"region{i}.{c}"] for c in _CORNERS] for i in range(count)])
    return np.sort(boxes.reshape(count, 2, 2), axis=1).reshape(count, 4)


def regions_of(values: Values, count: int) -> list[Region]:
    return [
        Region(values[f"region{index}"], tuple(box))
        for index, box in enumerate(boxes_of(values, count).tolist())
        if values[f"region{index}"] != NO_REGION
    ]
