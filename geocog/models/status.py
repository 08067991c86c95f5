"""Ego status and trajectories as words: the templates that both planners share."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from geocog.models.motion import PoseCode
from geocog.models.template import Choice, Level, Number, Part, Template, Text, Values
from geocog.scene.ego import DIRECTIONS, Direction
from geocog.scene.poses import Floats

GrammarName = Literal["text", "compact"]

LEVELS = 1001
AXES = ("x", "y", "heading")
MAX_SPEED_MPS = 50.0
# Ahead and sideways in m/s^2, and the turn in rad/s.
_MOST_CHANGE = (8.0, 5.0, 1.0)
# What a tiny tokenizer should write briefly.
PHRASES = (
    "History: (+0, -0), (-0, +0)]\nVelocity\nAcceleration\nCommand <0>, [PT, (+0",
    *(f" {name}, {name}" for name in DIRECTIONS),
)


def listed(opening: str, items: Iterable[Sequence[Part]], gap: str, closing: str) -> list[Part]:
    parts: list[Part] = [Text(text=opening)]
    for index, item in enumerate(items):
        parts += [Text(text=gap if index else ""), *item]
    return [part for part in [*parts, Text(text=closing)] if part != Text(text="")]


def _level(name: str, low: float, high: float, after: str | None = None) -> Level:
    return Level(name=name, low=low, step=(high - low) / (LEVELS - 1), count=LEVELS, after=after)


def _vector(grammar: GrammarName, name: str, limits: Sequence[float]) -> list[Part]:
    fields = [(f"{name}.{axis}", limit) for axis, limit in zip(AXES, limits, strict=False)]
    if grammar == "compact":
        return [_level(field, -limit, limit) for field, limit in fields]
    return listed("(", ([Number(name=field, maximum=limit)] for field, limit in fields), ", ", ")")


def status_template(grammar: GrammarName, history_s: Sequence[float]) -> Template:
    """The ego status and command."""
    reaches = [MAX_SPEED_MPS * max(-offset, 0.1) for offset in history_s]
    past = (_vector(grammar, f"past{i}", (r, r / 4, 3.14)) for i, r in enumerate(reaches))
    return (
        *listed("History: ", past, ", " if grammar == "text" else "", "\nVelocity: "),
        *_vector(grammar, "velocity", (MAX_SPEED_MPS, 10.0)),
        Text(text="\nAcceleration: "),
        *_vector(grammar, "acceleration", (15.0, 15.0)),
        Text(text="\nCommand: "),
        Choice(name="command", options=DIRECTIONS),
    )


def trajectory_template(
    grammar: GrammarName, times_s: Sequence[float], code: PoseCode = "poses"
) -> Template:
    if grammar == "text":
        reach = MAX_SPEED_MPS * times_s[-1]
        poses = (_vector(grammar, f"pose{i}", (reach, reach, 3.14)) for i in range(len(times_s)))
        return tuple(listed("[PT, ", poses, ", ", "]"))
    parts: list[Part] = [Text(text="PT")]
    if code == "accelerations":
        limits = np.array(_MOST_CHANGE) * (times_s[0] ** 2, times_s[0] ** 2, times_s[0])
        levels = (
            Level(name=f"pose{index}.{axis}", low=-limit, step=limit / 100, count=201)
            for index in range(len(times_s))
            for axis, limit in zip(AXES, limits, strict=True)
        )
        return (*parts, *levels)
    for index, reach in enumerate(MAX_SPEED_MPS * np.diff([0.0, *times_s])):
        for axis, low, high in (("x", -reach / 4, reach), ("y", -reach / 2, reach / 2)):
            after = f"pose{index - 1}.{axis}" if index else None
            parts.append(_level(f"pose{index}.{axis}", low, high, after))
        parts.append(_level(f"pose{index}.heading", -np.pi, np.pi))
    return tuple(parts)


def named(name: str, fields: Sequence[str], numbers: Iterable[float]) -> dict[str, Any]:
    return {f"{name}.{field}": float(n) for field, n in zip(fields, numbers, strict=False)}


def pose_values(poses: Floats, name: str = "pose") -> dict[str, Any]:
    return {
        f"{name}{index}.{axis}": number
        for index, pose in enumerate(poses.tolist())
        for axis, number in zip(AXES, pose, strict=True)
    }


def poses_of(values: Values, count: int) -> Floats:
    """`[count, 3]`, with NaN for what `values` lacks."""
    return np.array([[values.get(f"pose{i}.{a}", np.nan) for a in AXES] for i in range(count)])


def status_values(motion: Floats, command: Direction) -> dict[str, Any]:
    return {
        **pose_values(motion[:-4].reshape(-1, 3), "past"),
        **named("velocity", AXES, motion[-4:-2]),
        **named("acceleration", AXES, motion[-2:]),
        "command": command,
    }
