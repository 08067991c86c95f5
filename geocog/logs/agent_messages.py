"""Tracked agents, percepts and reasoning to and from ROS messages."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.wire import header, make, planar, pose_message
from geocog.scene.ego import EgoState
from geocog.scene.errors import MessageError
from geocog.scene.plan import Agents, Percept, Reasoning
from geocog.scene.poses import compose, relative, rotate


def latency_messages(latency_ms: Mapping[str, float]) -> list[Any]:
    return [make("geocog_ros/StageLatency")(*stage) for stage in latency_ms.items()]


def to_latency(messages: Sequence[Any]) -> dict[str, float]:
    return {entry.stage: entry.ms for entry in messages}


def to_origin(stamped: Any, pose: Any, speed_mps: float = 0.0) -> EgoState:
    """Of the vehicle's twist, a message keeps the forward speed at most."""
    stamp_ns = wire.nanoseconds(stamped.stamp)
    return EgoState(stamp_ns, *planar(pose), pose.position.z, speed_mps, 0, 0, stamped.frame_id)


def agent_messages(agents: Agents, origin: EgoState) -> list[Any]:
    """In the world frame."""
    vector, found = make("geometry_msgs/Vector3"), []
    poses = compose(origin.pose, agents.boxes[:, [0, 1, 6]]).tolist()
    velocities = rotate(agents.velocities_mps, origin.heading_rad).tolist()
    futures = compose(origin.pose, agents.futures).tolist()
    for index, box in enumerate(agents.boxes.tolist()):
        path = [poses[index], *(futures[index] if index < len(futures) else [])]
        now, *later = (pose_message(x, y, origin.z_m + box[2], heading) for x, y, heading in path)
        who = agents.ids[index], agents.categories[index], agents.scores[index]
        motion = vector(*velocities[index], 0.0), later
        found.append(make("geocog_ros/Agent")(*who, now, vector(*box[3:6]), *motion))
    return found


def labels_message(agents: Agents, stamp_ns: int, body_frame: str) -> Any:
    """In the vehicle's frame."""
    here = EgoState(stamp_ns, 0, 0, 0, 0, 0, 0, 0)
    return make(wire.AGENTS)(header(stamp_ns, body_frame), [], agent_messages(agents, here))


def to_agents(messages: Sequence[Any], origin: EgoState) -> Agents:
    poses = relative(origin.pose, np.reshape([planar(m.pose) for m in messages], (-1, 3)))
    rest = [(m.pose.position.z - origin.z_m, m.size.x, m.size.y, m.size.z) for m in messages]
    velocities = np.reshape([(m.velocity.x, m.velocity.y) for m in messages], (-1, 2))
    futures = np.array([[planar(pose) for pose in m.future] for m in messages if m.future])
    return Agents(
        tuple(message.id for message in messages),
        tuple(message.category for message in messages),
        np.hstack([poses[:, :2], np.reshape(rest, (-1, 4)), poses[:, 2:]]),
        rotate(velocities, -origin.heading_rad),
        np.array([message.score for message in messages]),
        relative(origin.pose, futures) if futures.size else np.zeros((0, 0, 3)),
    )


def percept_messages(percept: Percept) -> dict[str, Any]:
    """`tokens` and `objects`, from a percept in host memory."""
    origin, world = percept.origin, header(percept.stamp_ns, percept.origin.frame)
    agents = agent_messages(percept.agents, origin)
    tokens = make(wire.AGENT_TOKENS)(
        world,
        percept.bundle_id,
        pose_message(origin.x_m, origin.y_m, origin.z_m, origin.heading_rad),
        agents,
        list(percept.cameras),
        percept.visual.shape[2],
        percept.visual.ravel(),
        percept.tokens.ravel(),
        latency_messages(percept.latency_ms),
    )
    return {"tokens": tokens, "objects": make(wire.AGENTS)(world, [], agents)}


def to_percept(message: Any) -> Percept:
    origin = to_origin(message.header, message.origin)
    try:
        # Copies: the arrays of a message are read-only, and need not be aligned.
        visual = np.array(message.visual).reshape(len(message.cameras), -1, message.width)
        tokens = np.array(message.tokens).reshape(-1, message.width)
        agents = to_agents(message.agents, origin)
    except ValueError as error:
        raise MessageError(f"the agent tokens are malformed: {error}") from None
    cameras, latency = tuple(message.cameras), to_latency(message.latency)
    return Percept(origin, message.bundle_id, cameras, visual, tokens, agents, latency)


def reasoning_message(reasoning: Reasoning) -> Any:
    stamp_ns, *texts = dataclasses.astuple(reasoning)
    return make(wire.REASONING)(header(stamp_ns, ""), *texts)


def to_reasoning(message: Any) -> Reasoning:
    texts = (getattr(message, field.name) for field in dataclasses.fields(Reasoning)[1:])
    return Reasoning(wire.nanoseconds(message.header.stamp), *texts)
