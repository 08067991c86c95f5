"""Plans and the guard's trajectories to and from ROS messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.agent_messages import (
    agent_messages,
    latency_messages,
    to_agents,
    to_latency,
    to_origin,
)
from geocog.logs.wire import header, make, planar, pose_message
from geocog.safety.trajectory import MODES, STEP_NS, Objection, Trajectory
from geocog.scene.plan import Plan, Region
from geocog.scene.poses import SECOND_NS, relative


def plan_messages(plan: Plan, bundle_id: str, backend: str, image_frame: str) -> dict[str, Any]:
    """`plan` and `path`, and `agents` if the planner tracks them, or else `regions`."""
    world = header(plan.stamp_ns, plan.origin.frame)
    points, stamped = [], []
    for time_s, (x, y, heading), *motion in zip(*plan.path(), *plan.kinematics(), strict=True):
        offset_ns, pose = round(time_s * SECOND_NS), pose_message(x, y, plan.origin.z_m, heading)
        offset = make("builtin_interfaces/Duration")(*divmod(offset_ns, SECOND_NS))
        points.append(make("geocog_ros/PlanPoint")(offset, pose, *motion))
        then = header(plan.stamp_ns + offset_ns, plan.origin.frame)
        stamped.append(make("geometry_msgs/PoseStamped")(then, pose))
    regions = [
        make("geocog_ros/Region")(region.category, np.array(region.box), np.array(region.box_px))
        for region in plan.regions
    ]
    agents = agent_messages(plan.agents, plan.origin) if plan.agents else []
    source = bundle_id, backend, list(plan.cameras), plan.answer, plan.passes
    whole = make(wire.PLAN)(
        world, points, regions, agents, *source, latency_messages(plan.latency_ms)
    )
    messages = {"plan": whole, "path": make(wire.PATH)(world, stamped)}
    if plan.agents:
        times = [point.time_from_start for point in points[1:]]
        return messages | {"agents": make(wire.AGENTS)(world, times, agents)}
    return messages | {"regions": make(wire.REGIONS)(header(plan.stamp_ns, image_frame), regions)}


def to_plan(message: Any, tracking: bool = False) -> Plan:
    """With `tracking`, the plan has agents even if there are none around."""
    first, *later = message.points
    origin = to_origin(message.header, first.pose, first.speed_mps)
    return Plan(
        origin,
        np.array([wire.nanoseconds(point.time_from_start) / SECOND_NS for point in later]),
        relative(origin.pose, np.array([planar(point.pose) for point in later])),
        tuple(
            Region(region.category, tuple(region.box.tolist()), tuple(region.box_px.tolist()))
            for region in message.regions
        ),
        to_agents(message.agents, origin) if message.agents or tracking else None,
        tuple(message.cameras),
        message.answer,
        message.passes,
        to_latency(message.latency),
    )


def trajectory_message(
    trajectory: Trajectory, shadow: bool = False, caveats: Sequence[str] = ()
) -> Any:
    point, duration = make("geocog_ros/TrajectoryPoint"), make("builtin_interfaces/Duration")
    points = [
        point(
            duration(*divmod(step * STEP_NS, SECOND_NS)),
            pose_message(x, y, trajectory.z_m, heading),
            *rest,
        )
        for step, (x, y, heading, *rest) in enumerate(trajectory.rows.tolist())
    ]
    cause, plan = trajectory.objection or Objection("", ""), header(trajectory.plan_ns, "").stamp
    why = MODES.index(trajectory.mode), cause.code, cause.message, plan, list(trajectory.verdicts)
    world = header(trajectory.stamp_ns, trajectory.frame)
    return make(wire.TRAJECTORY)(world, points, *why, shadow, list(caveats))


def to_trajectory(message: Any) -> Trajectory:
    rows = [
        (*planar(p.pose), p.speed_mps, p.acceleration_mps2, p.curvature) for p in message.points
    ]
    return Trajectory(
        wire.nanoseconds(message.header.stamp),
        message.header.frame_id,
        message.points[0].pose.position.z if rows else 0.0,
        np.reshape(rows, (-1, 6)),
        MODES[message.mode],
        Objection(message.reason, message.detail) if message.reason else None,
        wire.nanoseconds(message.plan_stamp),
        tuple(message.verdicts),
    )
