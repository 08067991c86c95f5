"""The guard's trajectory and a plan as markers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from geocog.ros.interfaces import ros_class
from geocog.ros.overlay import AGENT_RGB, PLAN_RGB
from geocog.ros.typed import set_pose, stamped
from geocog.safety.trajectory import Trajectory
from geocog.scene.plan import Plan
from geocog.scene.poses import Floats, compose

MARKERS, _MARKER = "visualization_msgs/msg/MarkerArray", "visualization_msgs/msg/Marker"
_MODE_RGB = {
    "driving": (40, 200, 90),
    "holding": (240, 220, 40),
    "stopping": (255, 120, 0),
    "emergency": (255, 30, 30),
}


def caption(trajectory: Trajectory, shadow: bool) -> str:
    cause = [trajectory.objection.code] if trajectory.objection else []
    return ": ".join(["shadow"] * shadow + [trajectory.mode, *cause])


def _markers(trajectory: Trajectory, plan: Plan | None, shadow: bool) -> Iterator[Any]:
    def marker(group: str, shape: str, rgb: tuple[int, int, int], alpha: float = 1.0) -> Any:
        made = stamped(_MARKER, trajectory.stamp_ns, trajectory.frame)
        # They vanish with their source, so that a dead stack does not look alive.
        made.ns, made.type, made.lifetime.sec = group, getattr(made, shape), 1
        made.color.r, made.color.g, made.color.b, made.color.a = *(c / 255 for c in rgb), alpha
        return made

    def line(group: str, poses: Floats, rgb: tuple[int, int, int], width_m: float) -> Any:
        made, point = marker(group, "LINE_STRIP", rgb), ros_class("geometry_msgs/msg/Point")
        made.points = [point(x=x, y=y, z=float(trajectory.z_m)) for x, y, _ in poses.tolist()]
        made.scale.x = width_m
        return made

    yield line("trajectory", trajectory.poses, _MODE_RGB[trajectory.mode], 0.6)
    text = marker("mode", "TEXT_VIEW_FACING", _MODE_RGB[trajectory.mode])
    text.text, text.scale.z = caption(trajectory, shadow), 1.0
    set_pose(text.pose, trajectory.poses[0, 0], trajectory.poses[0, 1], trajectory.z_m + 3, 0)
    yield text
    if plan:
        yield line("plan", plan.path()[1], PLAN_RGB, 0.2)
    if plan and (agents := plan.agents):
        poses = compose(plan.origin.pose, agents.boxes[:, [0, 1, 6]])
        for (x, y, heading), box in zip(poses, agents.boxes, strict=True):
            cube = marker("agents", "CUBE", AGENT_RGB, 0.5)
            set_pose(cube.pose, x, y, plan.origin.z_m + box[2], heading)
            cube.scale.x, cube.scale.y, cube.scale.z = box[3:6].tolist()
            yield cube
        for now, later in zip(poses, compose(plan.origin.pose, agents.futures), strict=False):
            yield line("futures", np.vstack([now, later]), AGENT_RGB, 0.15)


def markers_message(trajectory: Trajectory, plan: Plan | None, shadow: bool) -> Any:
    """It replaces all that was shown before. The trajectory must have rows."""
    wipe = stamped(_MARKER, trajectory.stamp_ns, trajectory.frame)
    wipe.action, markers = wipe.DELETEALL, list(_markers(trajectory, plan, shadow))
    for number, marker in enumerate(markers):
        marker.id = number
    return ros_class(MARKERS)(markers=[wipe, *markers])
