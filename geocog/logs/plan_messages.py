"""Plans to and from ROS messages."""

from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.input_messages import planar, pose_message
from geocog.logs.wire import header, make
from geocog.scene.ego import EgoState
from geocog.scene.plan import Plan, Region
from geocog.scene.poses import SECOND_NS, relative

OUTPUTS = {"plan": wire.PLAN, "path": wire.PATH, "regions": wire.REGIONS}


def plan_messages(plan: Plan, bundle_id: str, backend: str, image_frame: str) -> dict[str, Any]:
    """A message for each of `OUTPUTS`."""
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
    latency = [make("geocog_ros/StageLatency")(*stage) for stage in plan.latency_ms.items()]
    source = bundle_id, backend, plan.answer, plan.passes, latency
    return {
        "plan": make(wire.PLAN)(world, points, regions, *source),
        "path": make(wire.PATH)(world, stamped),
        "regions": make(wire.REGIONS)(header(plan.stamp_ns, image_frame), regions),
    }


def to_plan(message: Any) -> Plan:
    """Of the vehicle's twist, a message keeps the forward speed only."""
    first, stamp_ns = message.points[0], wire.nanoseconds(message.header.stamp)
    twist = first.speed_mps, 0.0, 0.0
    origin = EgoState(
        stamp_ns, *planar(first.pose), first.pose.position.z, *twist, message.header.frame_id
    )
    return Plan(
        origin,
        np.array([wire.nanoseconds(p.time_from_start) / SECOND_NS for p in message.points[1:]]),
        relative(origin.pose, np.array([planar(point.pose) for point in message.points[1:]])),
        tuple(
            Region(region.category, tuple(region.box.tolist()), tuple(region.box_px.tolist()))
            for region in message.regions
        ),
        answer=message.answer,
        passes=message.passes,
        latency_ms={entry.stage: entry.ms for entry in message.latency},
    )
