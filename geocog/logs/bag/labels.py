"""Boxes of other road users, read a few seconds at a time as they are asked for."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.autoware import CATEGORIES
from geocog.logs.bag.container import Bag
from geocog.logs.bag.frames import Frames
from geocog.logs.bag.seeking import readable, recorded_span
from geocog.logs.topics import TRACKED_OBJECTS
from geocog.scene.ego import EgoTrack
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, apply, planar_transform, rotate, wrap
from geocog.scene.synchroniser import MAX_CAMERA_SKEW_NS

_CYLINDER, _POLYGON = 1, 2
_PAGE_NS = 10 * SECOND_NS
_PAGES_KEPT = 3

# Id, category, and a box followed by its velocity.
_Label = tuple[str, str, tuple[float, ...]]


def _tracked(message: Any) -> Iterator[_Label]:
    for item in message.objects:
        pose, shape = item.kinematics.pose_with_covariance.pose, item.shape
        x, y, heading = wire.planar(pose)
        length, width = shape.dimensions.x, shape.dimensions.y
        if shape.type == _CYLINDER:
            width = length
        elif shape.type == _POLYGON and shape.footprint.points:
            outline = np.array([(point.x, point.y) for point in shape.footprint.points])
            low, high = outline.min(axis=0), outline.max(axis=0)
            x, y = np.add((x, y), rotate((low + high) / 2, heading))
            length, width = high - low
        own = item.kinematics.twist_with_covariance.twist.linear
        velocity = rotate(np.array([own.x, own.y]), heading)
        likeliest = max(item.classification, key=lambda c: c.probability, default=None)
        label = likeliest.label if likeliest and likeliest.label < len(CATEGORIES) else 0
        box = x, y, pose.position.z, length, width, shape.dimensions.z, heading
        yield item.object_id.uuid.tobytes().hex(), CATEGORIES[label], (*box, *velocity)


def _cubes(message: Any) -> Iterator[_Label]:
    for cube in message.cubes:
        x, y, heading = wire.planar(cube.pose)
        box = x, y, cube.pose.position.z, cube.size.x, cube.size.y, cube.size.z, heading
        yield cube.id, cube.category, (*box, math.nan, math.nan)


def _own(message: Any) -> Iterator[_Label]:
    for agent in message.agents:
        (x, y, heading), size, velocity = wire.planar(agent.pose), agent.size, agent.velocity
        box = x, y, agent.pose.position.z, size.x, size.y, size.z, heading
        yield agent.id, agent.category, (*box, velocity.x, velocity.y)


def _moved(agents: Agents, matrix: Floats, ahead_s: float = 0.0) -> Agents:
    """In another frame, and where their velocities take them in `ahead_s`."""
    boxes, turn = agents.boxes.copy(), math.atan2(matrix[1, 0], matrix[0, 0])
    boxes[:, :2] += np.nan_to_num(agents.velocities_mps) * ahead_s
    boxes[:, :3], boxes[:, 6] = apply(matrix, boxes[:, :3]), wrap(boxes[:, 6] + turn)
    return dataclasses.replace(
        agents, boxes=boxes, velocities_mps=rotate(agents.velocities_mps, turn)
    )


class Labels:
    def __init__(self, bag: Bag, topic: str, track: EgoTrack, frames: Frames) -> None:
        self._bag, self._topic, self._track, self._frames = bag, topic, track, frames
        self._read = {TRACKED_OBJECTS: _tracked, wire.AGENTS: _own}.get(bag.kinds[topic], _cubes)
        self._pages: dict[int, dict[int, Agents]] = {}

    def fault(self) -> str | None:
        """Why the boxes cannot be used, going by the first message."""
        for _, message in readable(self._bag, self._topic):
            if self._world_from(message.header) is not None:
                return None
            return f"no transform links {message.header.frame_id!r} to {self._track.frame!r}"
        return "no message can be read"

    def _world_from_body(self, stamp_ns: int) -> Floats:
        track = self._track
        matrix = planar_transform(track.poses_at(stamp_ns, [0.0])[0])
        matrix[2, 3] = track[
            max(int(np.searchsorted(track.stamps_ns, stamp_ns, "right")) - 1, 0)
        ].z_m
        return matrix

    def _world_from(self, header: Any) -> Floats | None:
        frame, stamp_ns = header.frame_id.lstrip("/"), wire.nanoseconds(header.stamp)
        on_body = self._frames.mounts().between(self._track.body_frame, frame)
        if on_body is not None and frame != self._track.frame:
            return self._world_from_body(stamp_ns) @ on_body
        return self._frames.between(self._track.frame, frame, stamp_ns)

    def _page(self, number: int) -> dict[int, Agents]:
        """Boxes in the world's frame by stamp, with those that are near either end."""
        span = number * _PAGE_NS - MAX_CAMERA_SKEW_NS, (number + 1) * _PAGE_NS + MAX_CAMERA_SKEW_NS
        page, bag, topic = {}, self._bag, self._topic
        for _, message in readable(bag, topic, *recorded_span(bag, topic, span)):
            stamp_ns = wire.nanoseconds(message.header.stamp)
            if (
                span[0] <= stamp_ns < span[1]
                and (matrix := self._world_from(message.header)) is not None
            ):
                found = [label for label in self._read(message) if math.isfinite(sum(label[2][:7]))]
                ids, categories, numbers = zip(*found, strict=True) if found else ((), (), ())
                rows = np.reshape(numbers, (-1, 9))
                agents = Agents(ids, categories, rows[:, :7], rows[:, 7:], np.ones(len(ids)))
                page[stamp_ns] = _moved(agents, matrix)
        return page

    def at(self, stamp_ns: int) -> Agents | None:
        number = stamp_ns // _PAGE_NS
        page = self._pages.pop(number) if number in self._pages else self._page(number)
        self._pages[number] = page
        if len(self._pages) > _PAGES_KEPT:
            del self._pages[next(iter(self._pages))]
        nearest_ns = min(page, key=lambda other_ns: abs(other_ns - stamp_ns), default=None)
        if nearest_ns is None or abs(nearest_ns - stamp_ns) > MAX_CAMERA_SKEW_NS:
            return None
        body_from_world = np.linalg.inv(self._world_from_body(stamp_ns))
        return _moved(page[nearest_ns], body_from_world, (stamp_ns - nearest_ns) / SECOND_NS)
