"""Markers and an overlay image, in a process of their own so that planning never waits for them."""

import functools
from collections import deque
from typing import Any, Literal

from pydantic import Field

from geocog.logs import wire
from geocog.logs.input_messages import is_rectified, to_events, to_message
from geocog.logs.plan_messages import to_plan, to_trajectory
from geocog.ros import interfaces
from geocog.ros.interfaces import INPUT, OUTPUT, RELIABLE, Input, ros_class, sensor
from geocog.ros.markers import MARKERS, caption, markers_message
from geocog.ros.overlay import overlay
from geocog.ros.plain import PlainNode
from geocog.scene.ego import BASE_FRAME
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT, CameraFrame
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS
from geocog.scene.rig import Lens, Mount, Mounts
from geocog.scene.schema import Schema
from geocog.scene.synchroniser import MAX_CAMERA_SKEW_NS

_IMAGES_KEPT = 30
_RESULTS = [
    Input(f"{INPUT}/plan", wire.PLAN, sensor(1)),
    Input(f"{INPUT}/trajectory", wire.TRAJECTORY, sensor(1)),
]
_CAMERA = [interfaces.MOUNTS, *interfaces.camera_inputs(FRONT)]


class ViewSettings(Schema):
    image_geometry: Literal["auto", "rectified", "distorted"] = Field(
        default="auto", description="As for the planner."
    )


class ViewNode(PlainNode):
    """It subscribes to nothing, and so costs nothing, until someone subscribes to it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        geometry = self.configured(ViewSettings).image_geometry
        images = (self.resolve_topic_name(s.topic) for s in _CAMERA if s.kind in wire.IMAGES)
        self._rectified = any(is_rectified(geometry, topic) for topic in images)
        self._markers = self.create_publisher(ros_class(MARKERS), f"{OUTPUT}/markers", RELIABLE)
        self._overlay = self.create_publisher(ros_class(wire.IMAGE), f"{OUTPUT}/overlay", 1)
        self._heard: dict[str, Any] = {}
        self._images: deque[CameraImage] = deque(maxlen=_IMAGES_KEPT)
        self._lens: Lens | None = None
        self._plan: Plan | None = None
        self._mounts, self._caption = Mounts(), ""
        interfaces.housekeeping(self, self._follow_demand)

    def _follow_demand(self) -> None:
        wanted = _RESULTS + _CAMERA if self._overlay.get_subscription_count() else []
        wanted = wanted or (_RESULTS if self._markers.get_subscription_count() else [])
        for topic in self._heard.keys() - {source.topic for source in wanted}:
            self.destroy_subscription(self._heard.pop(topic))
            self._images.clear()
        for source in wanted:
            if source.topic not in self._heard:
                take = functools.partial(self._take, source.kind)
                self._heard[source.topic] = self.listen(source.topic, source.kind, source.qos, take)

    def _take(self, kind: str, data: bytes) -> None:
        with self.logged():
            if kind == wire.PLAN:
                self._plan = to_plan(wire.deserialise(data, kind))
                self._draw(self._plan)
            elif kind == wire.TRAJECTORY:
                self._mark(wire.deserialise(data, kind))
            else:
                for event in to_events(data, kind, FRONT, self._rectified):
                    if isinstance(event, Mount):
                        self._mounts.add(event)
                    elif isinstance(event, Lens):
                        self._lens = event
                    elif isinstance(event, CameraImage):
                        self._images.append(event)

    def _mark(self, message: Any) -> None:
        trajectory, plan = to_trajectory(message), self._plan
        self._caption = caption(trajectory, message.shadow)
        if len(trajectory.rows) and self._markers.get_subscription_count():
            fresh = (
                plan if plan and abs(trajectory.stamp_ns - plan.stamp_ns) < 3 * SECOND_NS else None
            )
            self._markers.publish(markers_message(trajectory, fresh, message.shadow))

    def _draw(self, plan: Plan) -> None:
        own = [i for i in self._images if 0 <= plan.stamp_ns - i.stamp_ns <= MAX_CAMERA_SKEW_NS]
        if own and (lens := self._lens):
            frame = CameraFrame(own[-1], self._mounts.calibration(lens, BASE_FRAME))
            drawn = CameraImage.from_rgb(plan.stamp_ns, FRONT, overlay(frame, plan, self._caption))
            self._overlay.publish(wire.serialise(to_message(drawn, lens.frame)))
